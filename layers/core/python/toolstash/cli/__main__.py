from toolstash.cli import main

main()
