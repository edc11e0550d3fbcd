import pytest

from toolstash.cdk.settings import InvalidSettings, Settings


def test_text_from_the_command_line_means_the_same_as_json():
    from_file = Settings.from_context({"lambdaFunctions": ["a", "b:live"], "historyDays": 7})
    assert (from_file.lambda_functions, from_file.history_days) == (["a", "b:live"], 7)
    for text in ("a,b:live", " a, b:live, ", '["a", "b:live"]'):
        assert Settings.from_context({"lambdaFunctions": text, "historyDays": "7"}) == from_file


def test_an_empty_value_switches_a_setting_off():
    context = {"lambdaFunctions": "", "alarmEmail": "", "bedrockModels": None}
    assert Settings.from_context(context) == Settings()


def test_cdks_own_context_is_left_alone():
    context = {
        "@aws-cdk/core:enableStackNameDuplicates": True,
        "aws:cdk:enable-path-metadata": True,
        "acknowledged-issue-numbers": [1],
        "cli-telemetry": False,
    }
    assert Settings.from_context(context) == Settings()


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"name": "my_stack"}, "name: 'my_stack' is not a letter followed by"),
        ({"name": "x" * 49}, "up to 47"),
        ({"historyDays": "a week"}, "historyDays: .* valid integer.*'a week'"),
        ({"historyDays": 0}, "historyDays: .* greater than or equal to 1 .got 0"),
        ({"throttleRate": "0"}, "throttleRate: .* greater than or equal to 1"),
        ({"lambdaFunctions": "my function"}, "lambdaFunctions: 'my function' is not a Lambda function's"),
        ({"lambdaFunctions": "[a, b]"}, "lambdaFunctions: .* neither a JSON array nor a list with commas"),
        ({"lambdaFunctions": 3}, "lambdaFunctions: .* valid list"),
        (
            {"bedrockModels": "arn:aws:s3:::bucket"},
            "bedrockModels: .* is not the ID or ARN of a Bedrock model",
        ),
        ({"allowedNetworks": "10.0.0.1/8"}, "allowedNetworks: 10.0.0.1/8 has host bits set"),
        ({"allowedNetworks": "intranet"}, "allowedNetworks: 'intranet' does not appear to be an IPv4"),
        ({"allowedNetworks": "0.0.0.0/0"}, "Lambda's own runtime API"),
        ({"allowedNetworks": "127.0.0.0/8"}, "Lambda's own runtime API"),
        ({"allowedNetworks": "169.254.100.0/24"}, "Lambda's own runtime API"),
        ({"subnets": "subnet-01"}, "subnets and security groups go together"),
        ({"subnets": "vpc-01", "securityGroups": "sg-01"}, "subnets: 'vpc-01' is not a subnet's ID"),
        ({"bedrockGuardrails": "My Guardrail"}, "bedrockGuardrails: .* is not the ID or ARN"),
        ({"approvalEmail": "approvers"}, "approvalEmail: .* is not one email address"),
        ({"alarmEmail": "a@example.com,b@example.com"}, "alarmEmail: .* is not one email address"),
        ({"architecture": "arm"}, "architecture: .*'arm64' or 'x86_64'"),
        ({"history_days": 7}, "history_days: no such setting; did you mean historyDays"),
        ({"lambdaFunction": "a"}, "did you mean lambdaFunctions"),
        ({"stackName": "prod"}, "did you mean name"),
    ],
)
def test_a_bad_setting_is_refused_by_name(context, message):
    with pytest.raises(InvalidSettings, match=message):
        Settings.from_context(context)


def test_all_problems_are_reported_at_once():
    with pytest.raises(InvalidSettings, match=r"(?s)alarmMail: .*name: .*historyDays: "):
        Settings.from_context({"name": "", "historyDays": -1, "alarmMail": "a@example.com"})
