"""Where in a VPC, if in any, the functions that run tools are. The VPC's parts come as objects or as IDs."""

from collections.abc import Sequence

from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from toolstash.cdk.settings import InvalidSettings


class Network(Construct):
    def __init__(
        self,
        scope: Construct,
        vpc: ec2.IVpc | None,
        subnets: ec2.SubnetSelection | Sequence[ec2.ISubnet | str],
        security_groups: Sequence[ec2.ISecurityGroup | str],
    ) -> None:
        super().__init__(scope, "Network")
        self._subnets = _choose_subnets(vpc, subnets)
        self.subnet_ids = [each if isinstance(each, str) else each.subnet_id for each in self._subnets]
        groups = [self._as_group(each, index) for index, each in enumerate(security_groups)]
        if vpc and not groups:
            # EC2 refuses a description with an apostrophe.
            groups = [ec2.SecurityGroup(self, "Tools", vpc=vpc, description="The tools of toolstash")]
        self.security_group_ids = [group.security_group_id for group in groups]
        self.connections = ec2.Connections(security_groups=groups) if groups else None

    def attach(self, function: lambda_.Function) -> None:
        """By ID, because looking a VPC up would make synth need credentials."""
        resource = function.node.default_child
        assert isinstance(resource, lambda_.CfnFunction)
        resource.vpc_config = lambda_.CfnFunction.VpcConfigProperty(
            subnet_ids=self.subnet_ids, security_group_ids=self.security_group_ids
        )
        for subnet in self._subnets:
            if not isinstance(subnet, str):
                resource.node.add_dependency(subnet.internet_connectivity_established)

    def _as_group(self, group: ec2.ISecurityGroup | str, index: int) -> ec2.ISecurityGroup:
        if isinstance(group, str):
            return ec2.SecurityGroup.from_security_group_id(self, f"Group{index}", group)
        return group


def _choose_subnets(
    vpc: ec2.IVpc | None, subnets: ec2.SubnetSelection | Sequence[ec2.ISubnet | str]
) -> Sequence[ec2.ISubnet | str]:
    if isinstance(subnets, str) or not isinstance(subnets, ec2.SubnetSelection | Sequence):
        raise InvalidSettings("subnets must be a list or a SubnetSelection.")
    if vpc is None:
        if isinstance(subnets, ec2.SubnetSelection):
            raise InvalidSettings("A SubnetSelection needs the vpc to select from.")
        return subnets
    if isinstance(subnets, ec2.SubnetSelection):
        subnets = vpc.select_subnets(
            availability_zones=subnets.availability_zones,
            one_per_az=subnets.one_per_az,
            subnet_filters=subnets.subnet_filters,
            subnet_group_name=subnets.subnet_group_name,
            subnets=subnets.subnets,
            subnet_type=subnets.subnet_type,
        ).subnets
    elif not subnets:
        subnets = vpc.select_subnets().subnets
    public = {subnet.subnet_id for subnet in vpc.public_subnets}
    if any((each if isinstance(each, str) else each.subnet_id) in public for each in subnets):
        raise InvalidSettings(
            "A function in a public subnet has no public address, so it couldn't reach DynamoDB or any "
            "tool. Give private subnets that have a NAT gateway or VPC endpoints."
        )
    return subnets
