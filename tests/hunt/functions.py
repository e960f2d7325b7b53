"""The forms of scalar expressions, by the kind of their result.

`<kind>` stands for an expression, `<T>` for one of the result's kind, `<U>` for one of any kind but
the same throughout, and `<word>` for one of `WORDS`. A tuple's `<member>` is a `<U>`. A form that
begins with `!` can fail.

Equal values can differ, as `-0.0` and `0.0` or a month and 30 days do, and DuckDB may keep either
for a group. So a form that tells them apart takes `<span>`, a new interval, or adds 0 to its float.

DuckDB's `date_part` and wildcard paths have another type on a constant NULL, so its text casts.
It prints the sign of a NaN, and reads `inf` as a date, so the text of a float has neither.
Its `greatest` and `least` put 60 days before a month and a day, against its own `<`, so for
intervals it is asked for the extreme of a list.
"""

import re


def forms(text):
    return re.split(r";\s+|\s*\n\s*", text.strip())


WORDS = {
    "compare": ["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"],
    "not": ["", "NOT"],
    "try": ["CAST", "TRY_CAST"],
    "n": ["1", "2", "3"],
    "digits": ["-2", "-1", "0", "1", "2", "5"],
    "unit": [f"'{it}'" for it in forms("year; quarter; month; week; day; hour; minute; second")],
    "field": forms(
        "year; quarter; month; week; day; dayofweek; isodow; dayofyear; isoyear; decade"
    ),
    "clock": forms("hour; minute; second"),
    "step": [f"INTERVAL '{it}'" for it in forms("1 day; 7 days; 5 hours; 1 month; 90 minutes")],
    "like": [
        "'a%'",
        "'%b'",
        "'%a%'",
        "'_'",
        "'a_'",
        "'%'",
        "''",
        "'a'",
        "'%é%'",
        "'_%_'",
        "'%t%d'",
    ],
    "regex": ["'a'", "'^a'", "'b$'", "'[a-z]+'", "'(a)(b)?'", r"'\d'", "'.'", "'a|é'", "'^$'"],
    "path": ["'$.a'", "'$.a[0]'", "'$.a.b'", "'$[1]'", "'b'", "'/a/1'", "'$'"],
    "format": ["'%Y-%m-%d'", "'%d/%m/%y %H:%M'", "'%j %a %b'", "'%G-%V %f'"],
    "zone": ["'UTC'", "'Asia/Kolkata'", "'Europe/Paris'", "'America/New_York'"],
    "direction": ["'ASC'", "'DESC'"],
    "integer": forms("TINYINT; SMALLINT; INTEGER; BIGINT; UTINYINT; USMALLINT; UINTEGER; UBIGINT"),
    "fixed": forms("DECIMAL(4,1); DECIMAL(9,2); DECIMAL(18,3); DECIMAL(18,0); DECIMAL(38,10)"),
    "floating": ["FLOAT", "DOUBLE"],
}

ANY_KIND = forms("""
    coalesce(<T>, <T>); coalesce(<T>, <T>, <T>); ifnull(<T>, <T>); nullif(<T>, <T>)
    if(<bool>, <T>, <T>); CASE WHEN <bool> THEN <T> END; CASE WHEN <bool> THEN <T> ELSE <T> END
    CASE WHEN <bool> THEN <T> WHEN <bool> THEN <T> ELSE <T> END
    CASE <U> WHEN <U> THEN <T> WHEN <U> THEN <T> END; greatest(<T>, <T>); least(<T>, <T>, <T>)
    [<T>, <T>][<int>]; struct_pack(a := <T>, b := <U>).a; list_min([<T>, <T>])
""")

FOR_INTERVALS = {
    "greatest(<T>, <T>)": "⟪greatest(¦list_max([⟫<T>, <T>⟪)¦])⟫",
    "least(<T>, <T>, <T>)": "⟪least(¦list_min([⟫<T>, <T>, <T>⟪)¦])⟫",
}

_BY_KIND = {
    "int": """
        <int> + <int>; <int> - <int>; <int> + <n>; <int> - <n>; - <int>; <int> * <n>; <int> % <n>
        <int> // <n>; <int> * <int> % 7; !<int> // <int>; !<int> % <int>; abs(<int>); <int> & <int>
        <int> | <int>; xor(<int>, <int>); ~ <int>; <int> >> <n>; gcd(<int>, <int>)
        CAST(sign(<number>) AS INTEGER); CAST(<bool> AS INTEGER); CAST(<int> AS BIGINT)
        CAST(<int> AS INTEGER); CAST(<whole> % 5 AS INTEGER); length(<text>); strlen(<text>)
        strpos(<text>, <text>); octet_length(<blob>); <field>(<date>) % 9; <field>(<moment>) % 9
        <clock>(<time>); <clock>(<timestamp>); <clock>(<span>); len(<ints>); len(<texts>)
        <ints>[<int>]; list_first(<ints>); list_last(<ints>); list_max(<ints>); list_count(<ints>)
        CAST(list_sum(<ints>) AS BIGINT); list_position(<ints>, <int>); (<struct>).n; <map>[<text>]
        CAST(cardinality(<map>) AS INTEGER); CAST(json_array_length(<json>) AS INTEGER)
        levenshtein(left(<text>, 9), left(<text>, 9))
    """,
    "whole": """
        !<whole> + <whole>; !<whole> - <whole>; !<whole> * <int>; !<whole> + <n>; !<whole> - <n>
        !<whole> // <int>; !<whole> % <whole>; !abs(<whole>); <whole> // <n>; <whole> % <n>; <int>
        !<try>(<whole> AS <integer>); !<try>(<number> AS <integer>); !<try>(<text> AS <integer>)
        <date> - <date>; epoch_us(<timestamp>); epoch_ms(<instant>); epoch_us(<time>)
        date_diff(<unit>, <timestamp>, <timestamp>); date_diff(<unit>, <date>, <date>)
        date_sub(<unit>, <timestamp>, <timestamp>); unicode(<text>)
        ⟪¦CAST(⟫date_part(<unit>, <moment>)⟪¦ AS BIGINT)⟫
        microsecond(<timestamp>); yearweek(<date>); list_unique(<ints>); !round(<whole>, <digits>)
    """,
    "decimal": """
        !<decimal> + <decimal>; !<decimal> - <decimal>; !<decimal> + <whole>; !<decimal> * <int>
        !CAST(<decimal> * <decimal> AS <fixed>); - <decimal>; abs(<decimal>); !<decimal> % <decimal>
        !round(<decimal>, <digits>); !round(<decimal>); !floor(<decimal>); !ceil(<decimal>)
        trunc(<decimal>); !<try>(<number> AS <fixed>); !<try>(<decimal> AS <fixed>); <int> * 0.5
        !<try>(<text> AS <fixed>); coalesce(<decimal>, <int>)
    """,
    "float": """
        <float> + <float>; <float> - <number>; <float> * <float>; <number> / <n>; <int> / <int>
        <number> / (<float> + 0); - <float>; abs(<float>); floor(<float>); ceil(<float>)
        round(<float>); round(<float>, <digits>); trunc(<float>); sqrt(abs(<float>))
        !<float> % <float>; !<try>(<number> AS <floating>); !<try>(<text> AS <floating>)
        CAST(<int> AS <floating>); epoch(<timestamp>); epoch(<span>); list_avg(<ints>)
        coalesce(<float>, <number>)
    """,
    "bool": """
        <bool> AND <bool>; <bool> OR <bool>; <bool> AND <bool>; <bool> OR <bool>; NOT <bool>
        NOT <bool>; <bool> IS <not> TRUE; <bool> IS <not> FALSE; <U> IS <not> NULL
        <U> IS <not> NULL; <U> <not> BETWEEN <U> AND <U>; <U> <not> IN (<U>, <U>)
        <U> <not> IN (<U>, <U>, <U>, <U>, <U>, <U>); <int> <not> IN (<n>, 0, NULL)
        <number> <not> IN (<number>, <number>); <number> BETWEEN <number> AND <number>
        (<int>, <member>) <compare> (<int>, <member>)
        <text> <not> LIKE <like>; <text> <not> ILIKE <like>
        left(<text>, 9) LIKE left(<text>, 9); regexp_matches(<text>, <regex>)
        <text> SIMILAR TO <regex>; starts_with(<text>, <text>); ends_with(<text>, <text>)
        contains(<text>, <text>); isnan(<float>); isfinite(<float>); CAST(<number> AS BOOLEAN)
        !<try>(<text> AS BOOLEAN); list_contains(<ints>, <int>); list_contains(<texts>, <text>)
        list_has_any(<ints>, <ints>); list_has_all(<ints>, <ints>); map_contains(<map>, <text>)
        json_exists(<json>, <path>)
    """,
    "text": """
        <text> || <text>; <text> || <int>; concat(<text>, <int>, <text>); lower(<text>)
        concat_ws(<text>, <text>, <text>); upper(<text>); substring(<text>, <int>)
        substring(<text>, <int>, <int>); left(<text>, <int>); right(<text>, <int>); trim(<text>)
        ltrim(<text>, <text>); rtrim(<text>, <text>); lpad(<text>, <n>, 'é-'); reverse(<text>)
        rpad(<text>, CAST(<int> % 9 AS INTEGER), '.'); repeat(<text>, <int> % 3); md5(<text>)
        replace(<text>, <text>, 'é'); translate(<text>, 'abé', 'x')
        split_part(<text>, <text>, <int>)
        regexp_replace(<text>, <regex>, '-'); regexp_replace(<text>, <regex>, '', 'g')
        regexp_extract(<text>, <regex>); hex(<blob>); base64(<blob>); url_encode(<text>)
        CAST(<printable> AS VARCHAR); CAST(<printable> AS VARCHAR)
        replace(⟪¦replace(⟫CAST(<float> + 0 AS VARCHAR)⟪¦, '-nan', 'nan')⟫, 'inf', 'big')
        CAST(<span> AS VARCHAR); strftime(<timestamp>, <format>); dayname(<date>); <texts>[<int>]
        monthname(<moment>); array_to_string(<texts>, ','); (<struct>).s; <json> ->> <path>
        json_type(<json>); printf('%d:%s', <int>, <text>); format('{}/{}', <int>, <text>)
    """,
    "blob": "encode(<text>); <blob> || <blob>; unhex(hex(<blob>)); !<try>(<text> AS BLOB)",
    "date": """
        <date> + CAST(<int> AS INTEGER); <date> - <n>; CAST(<moment> AS DATE); last_day(<date>)
        !make_date(2024, <int>, <int>); !<try>(<text> AS DATE); time_bucket(<step>, <date>)
    """,
    "time": "CAST(<timestamp> AS TIME); <time> + <span>; <time> - <span>; !make_time(<int>, 1, 2)",
    "timestamp": """
        <timestamp> + <span>; <timestamp> - <span>; <date> + <span>; <date> + <time>
        CAST(<moment> AS TIMESTAMP); date_trunc(<unit>, <timestamp>); date_trunc(<unit>, <date>)
        time_bucket(<step>, <timestamp>); make_timestamp(CAST(<int> AS BIGINT))
        !<try>(<text> AS TIMESTAMP); timezone(<zone>, <instant>); coalesce(<timestamp>, <date>)
        try_strptime(<text>, '%Y-%m-%d')
    """,
    "instant": """
        CAST(<moment> AS TIMESTAMPTZ); <instant> + <span>; <instant> - <span>; to_timestamp(<int>)
        date_trunc(<unit>, <instant>); timezone(<zone>, <timestamp>)
    """,
    "interval": "<span>; <interval> + <interval>; <interval> - <interval>; - <interval>",
    "span": """
        <step>; - <step>; <step> * <n>; <step> / <n>; to_days(CAST(<int> AS INTEGER))
        to_months(CAST(<int> AS INTEGER)); to_hours(<int>); <timestamp> - <timestamp>
        age(<timestamp>, <timestamp>)
    """,
    "uuid": "CAST(CAST(<uuid> AS VARCHAR) AS UUID); !<try>(<text> AS UUID)",
    "json": """
        <json> -> <path>; to_json(<ints>); to_json(<struct>); to_json(<text>); to_json(<map>)
        json_array(<int>, <text>, <bool>); json_object('a', <int>, 'b', <json>)
    """,
    "ints": """
        [<int>]; [<int>, <int>]; <ints> || <ints>; list_concat(<ints>, <ints>); list_reverse(<ints>)
        list_append(<ints>, <int>); list_prepend(<int>, <ints>); list_sort(<ints>, <direction>)
        list_sort(list_distinct(<ints>)); list_sort(list_intersect(<ints>, <ints>))
        range(<int> % 4)
        <ints>[<int>:<int>]; array_pop_back(<ints>); flatten(<lists>); <lists>[<int>]
        list_transform(<ints>, lambda e: e + <simple>); list_filter(<ints>, lambda e: e > <simple>)
        map_values(<map>); generate_series(<int> % 3, <n>)
    """,
    "texts": """
        [<text>, <text>]; string_split(left(<text>, 6), <text>); list_sort(<texts>); map_keys(<map>)
        regexp_extract_all(left(<text>, 6), <regex>); CAST(<ints> AS VARCHAR[]); json_keys(<json>)
        list_transform(<texts>, lambda e, i: e || i); <texts> || <texts>
        ⟪¦CAST(⟫<json> ->> '$.a[*]'⟪¦ AS VARCHAR[])⟫
        ⟪¦CAST(⟫json_type(<json>, '$.*')⟪¦ AS VARCHAR[])⟫
    """,
    "lists": "[<ints>]; [<ints>, <ints>]; list_reverse(<lists>); list_sort(<lists>)",
    "struct": "{'n': <int>, 's': <text>}; struct_pack(n := <int>, s := <text>)",
    "map": """
        MAP {'a': CAST(<int> AS INTEGER), 'b': <n>}; map_concat(<map>, <map>)
        !map([<text>], [<n>])
    """,
    # The engines may round these differently, so nothing is computed from them.
    "rough": """
        exp(<float>); ln(<float>); log2(<number>); sin(<int>); atan(<float>); cbrt(<float>)
        tanh(<float>); pow(<int>, <int>); degrees(<float>); jaro_similarity(<text>, <text>)
    """,
}
BY_KIND = {kind: forms(text) for kind, text in _BY_KIND.items()}
