"""What is known of each database's SQL: how it quotes, and which of its own functions change nothing."""

import re
from functools import cache
from typing import NamedTuple

from toolstash.definitions.read_rules import Dialect


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These may stand before a bracket without being a function.
SYNTAX = _set_of(
    """against all and any array as bernoulli between binary bit by case char character cube decimal distinct
    else escape except exclude exists filter float from group having ilike in intersect interval is join
    lateral like limit materialized not numeric nvarchar offset on or over rollup row select sets some system
    then time timestamp timestamptz to top union using values varchar varying when where with zone"""
)
_OPENINGS = _set_of("select with values table (")
_WRITING = _set_of("alter create delete drop grant insert into merge revoke sql_calc_found_rows update")
# SQL Server needs no semicolon between statements, so `SELECT 1 COMMIT` is two. It also locks by hints.
_WRITING_IN_TSQL = _WRITING | _set_of(
    """add backup begin break bulk checkpoint close commit continue dbcc deallocate declare deny exec execute
    go goto holdlock if kill open paglock print raiserror readtext reconfigure repeatableread restore return
    revert rollback rowlock save serializable set setuser shutdown tablock tablockx truncate updatetext
    updlock use waitfor while writetext xlock"""
)

_STANDARD = _set_of(
    """abs acos asin atan avg cast ceil ceiling coalesce cos count cume_dist dense_rank exp first_value floor
    lag last_value lead length ln log lower ltrim max min mod nth_value ntile nullif percent_rank power rank
    replace round row_number rtrim sign sin sqrt substr substring sum tan trim upper"""
)
_WIDESPREAD = _STANDARD | _set_of(
    """concat concat_ws extract greatest least left lpad position regexp_replace reverse right rpad stddev
    stddev_pop stddev_samp var_pop var_samp variance"""
)
_POSTGRES = _WIDESPREAD | _set_of(
    """age array_agg array_append array_cat array_length array_lower array_position array_remove array_to_json
    array_to_string array_upper ascii atan2 bit_and bit_length bit_or bool_and bool_or btrim cardinality cbrt
    char_length character_length chr col_description corr covar_pop covar_samp current_database current_schema
    date date_bin date_part date_trunc daterange decode degrees div encode every format format_type gcd
    generate_series generate_subscripts grouping initcap int4range isfinite json_agg json_array_elements
    json_array_elements_text json_array_length json_build_array json_build_object json_each json_each_text
    json_extract_path json_extract_path_text json_object_agg json_object_keys json_typeof jsonb_agg
    jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object
    jsonb_each jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_object_keys
    jsonb_path_exists jsonb_path_query jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls
    jsonb_typeof justify_days justify_hours justify_interval lcm log10 lower_inc make_date make_interval
    make_time make_timestamp md5 mode num_nonnulls num_nulls numrange obj_description octet_length overlay
    percentile_cont percentile_disc pg_get_constraintdef pg_get_expr pg_get_indexdef pg_get_viewdef
    pg_size_pretty pg_typeof phraseto_tsquery pi plainto_tsquery quote_ident quote_literal radians
    regexp_count regexp_like regexp_match regexp_matches regexp_split_to_array regexp_split_to_table
    regexp_substr regr_intercept regr_r2 regr_slope repeat row_to_json sha256 split_part starts_with
    string_agg string_to_array strpos timezone to_char to_date to_hex to_json to_jsonb to_number to_timestamp
    to_tsquery to_tsvector translate trunc ts_headline ts_rank ts_rank_cd tsrange tstzrange unnest upper_inc
    version websearch_to_tsquery width_bucket"""
)
_MYSQL = _WIDESPREAD | _set_of(
    """adddate addtime ascii atan2 bin bit_and bit_or char char_length character_length conv convert
    convert_tz crc32 database date date_add date_format date_sub datediff day dayname dayofmonth dayofweek
    dayofyear degrees elt field find_in_set format from_days from_unixtime group_concat hex hour if ifnull
    instr isnull json_array json_arrayagg json_contains json_extract json_keys json_length json_object
    json_objectagg json_type json_unquote json_valid json_value last_day lcase locate log10 log2 makedate
    match md5 mid minute month monthname pi pow quarter radians regexp_instr regexp_substr repeat sec_to_time
    second sha1 sha2 std str_to_date strcmp subdate substring_index time time_format time_to_sec timediff
    timestamp timestampadd timestampdiff to_days truncate ucase unhex unix_timestamp version week weekday
    weekofyear year yearweek"""
)
_SQLITE = _STANDARD | _set_of(
    """atan2 char concat concat_ws date datetime degrees format glob group_concat hex ifnull iif instr json
    json_array json_array_length json_each json_extract json_group_array json_group_object json_object
    json_tree json_type json_valid julianday log10 log2 pi pow pragma_foreign_key_list pragma_index_info
    pragma_index_list pragma_table_info pragma_table_xinfo printf quote radians sqlite_version strftime
    string_agg time total trunc typeof unicode unixepoch"""
)
_DUCKDB = _WIDESPREAD | _set_of(
    """age any_value approx_count_distinct approx_quantile arg_max arg_min array_agg array_length
    array_to_string ascii atan2 bool_and bool_or chr columns contains corr count_if countif covar_pop
    covar_samp current_database current_schema date date_add date_diff date_part date_sub date_trunc datediff
    datepart day dayname dayofmonth dayofweek dayofyear ends_with epoch epoch_ms first format generate_series
    grouping histogram hour if ifnull instr isnan isodow json_array_length json_extract json_extract_string
    json_keys last last_day len levenshtein list list_aggregate list_contains list_distinct list_filter
    list_sort list_transform list_value listagg log10 log2 make_date make_timestamp max_by md5 median min_by
    minute mode month monthname percentile_cont percentile_disc pi pow printf product quantile quantile_cont
    quantile_disc quarter range regexp_extract regexp_extract_all regexp_full_match regexp_matches regr_slope
    repeat second sha256 split split_part starts_with str_split strftime string_agg string_split strpos
    strptime struct_pack time_bucket timezone to_json to_timestamp translate trunc try_cast try_strptime
    typeof unnest version week weekday year"""
)
_WAREHOUSES = _WIDESPREAD | _set_of(
    """any_value approx_count_distinct array_agg convert count_big count_if countif date date_add date_diff
    date_part date_sub date_trunc dateadd datediff datename datepart day format format_date if iff ifnull iif
    isnull len listagg median month nvl percentile_cont percentile_disc safe_cast safe_divide split_part
    strftime string_agg timestamp_diff timestamp_trunc to_char to_date to_timestamp trunc try_cast unnest
    year"""
)

_VOLATILE = _set_of("current_date current_time current_timestamp localtime localtimestamp")
_VOLATILE_IN_POSTGRES = _VOLATILE | _set_of(
    """clock_timestamp gen_random_uuid now pg_database_size pg_indexes_size pg_relation_size pg_table_size
    pg_total_relation_size random statement_timestamp timeofday transaction_timestamp"""
)
_VOLATILE_IN_MYSQL = _VOLATILE | _set_of(
    "curdate curtime now rand sysdate utc_date utc_time utc_timestamp uuid"
)
_VOLATILE_IN_DUCKDB = _VOLATILE | _set_of(
    """current_localtime current_localtimestamp gen_random_uuid get_current_time get_current_timestamp now
    random today transaction_timestamp uuid"""
)
_VOLATILE_ELSEWHERE = _VOLATILE | _set_of(
    """current_datetime generate_uuid getdate getutcdate newid now rand random sysdate sysdatetime
    systimestamp sysutcdatetime today uuid"""
)

# With a backslash before a quote, where a string ends depends on the server's settings. Three quotes open
# a string of another kind in some databases, and so does Oracle's `q'`.
_STRING = r"(?<![qQ])(?!''')'(?:[^'\\\0]|''|\\[^'\0])*+'"
_DOUBLE_QUOTED = r'(?!""")"(?:[^"\\\0]|"")*+"'
_BACKTICKED = r"`[^`\\\0]*+`"
_BRACKETED = r"\[[^\]\0]*+\](?!\])"
# Only some databases nest comments, or end one at a lone CR. MySQL runs what is in `/*! */` and `/*+ */`.
_BLOCK_COMMENT = r"/\*(?![!+]|[mM]!)(?:(?!/\*|\*/)[^\0])*+\*/"
_TO_LINE_END = r"[^\r\n\0\x0b\x0c\x85\u2028\u2029]*+(?:\r?\n|\Z)"
# SQLite takes a bracket after a parameter's name, with all that is in it, for part of the name.
_PARAMETER = r"(?:(?<!:):\w++|\$[0-9]++)(?![\w(:$])"
_NUMBER = r"[0-9]++(?:\.[0-9]*+)?+(?:[eE][-+]?[0-9]++)?+(?![\w.$])"
_SYMBOL = r"[(),;.+*%<>=!|&~^?]|-(?!-)|/(?![*/])"


class Grammar(NamedTuple):
    # Matches one piece of a text. What another reader might take otherwise falls into the group `doubt`.
    lexeme: re.Pattern[str]
    pure: frozenset[str]
    volatile: frozenset[str]
    # Words that no read has.
    writing: frozenset[str] = _WRITING
    # What a query may begin with.
    openings: frozenset[str] = _OPENINGS


@cache
def grammar_of(dialect: Dialect | None) -> Grammar:
    match dialect:
        case "postgres":
            return Grammar(_lexeme(symbols=r"::|#>|[@\[\]]"), _POSTGRES, _VOLATILE_IN_POSTGRES)
        case "mysql":
            # To MySQL, `1--1` is a sum.
            return Grammar(_lexeme(_BACKTICKED, dashes=r"--(?=[ \t\r\n])"), _MYSQL, _VOLATILE_IN_MYSQL)
        case "sqlite":
            return Grammar(_lexeme(_BACKTICKED, _BRACKETED), _SQLITE, _VOLATILE | {"random", "randomblob"})
        case "duckdb":
            lexeme = _lexeme(symbols=r"::|[\[\]]")
            return Grammar(lexeme, _DUCKDB, _VOLATILE_IN_DUCKDB, openings=_OPENINGS | {"from"})
        case "tsql":
            return Grammar(_lexeme(_BRACKETED), _WAREHOUSES, _VOLATILE_ELSEWHERE, _WRITING_IN_TSQL)
        case "bigquery":
            return Grammar(_lexeme(_BACKTICKED, symbols=r"[\[\]]"), _WAREHOUSES, _VOLATILE_ELSEWHERE)
        case None:
            return Grammar(
                _lexeme(dashes=r"--(?=[ \t\r\n])"), _STANDARD, _VOLATILE_ELSEWHERE, _WRITING_IN_TSQL
            )
    return Grammar(_lexeme(symbols=r"::|[\[\]]"), _WAREHOUSES, _VOLATILE_ELSEWHERE)


def _lexeme(*quotings: str, symbols: str = _SYMBOL, dashes: str = "--") -> re.Pattern[str]:
    groups = {
        "word": r"[^\W\d]\w*+(?!\$)",
        "blank": rf"[ \t\r\n]++|{dashes}{_TO_LINE_END}|{_BLOCK_COMMENT}",
        "string": _STRING,
        "quoted": "|".join((_DOUBLE_QUOTED, *quotings)),
        "value": f"{_NUMBER}|{_PARAMETER}",
        "symbol": f"{_SYMBOL}|{symbols}",
        "doubt": r"(?s:.)",
    }
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items()))
