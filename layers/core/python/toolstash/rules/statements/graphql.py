"""Whether a GraphQL document only reads."""

from graphql import FragmentDefinitionNode, GraphQLError, OperationDefinitionNode, OperationType, parse

from toolstash.definitions.read_rules import CallKind


def kind_of(document: str) -> CallKind:
    """All of its operations must be queries, since servers differ in which of several they run."""
    try:
        definitions = parse(document, no_location=True).definitions
    except (GraphQLError, RecursionError):
        return "write"
    operations = [each for each in definitions if not isinstance(each, FragmentDefinitionNode)]
    are_queries = all(
        isinstance(each, OperationDefinitionNode) and each.operation is OperationType.QUERY
        for each in operations
    )
    return "read" if operations and are_queries else "write"
