"""The CDK stack that runs toolstash in an AWS account."""
