"""All that knows DynamoDB, S3 or KMS."""
