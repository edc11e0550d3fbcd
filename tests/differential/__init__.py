"""The same generated calls, made directly and through toolstash. Nothing may tell the two apart."""
