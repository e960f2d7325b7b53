//! Functions on JSON. Those that read it take text too, and fail if that is not valid.

use arrow_array::ArrayRef;

use super::text::texts;
use super::{Function, delegate, fixed, partial, shorthand, text_of, total};
use crate::build::{call as call_of, cast};
use crate::json::cast::{encode, encoded};
use crate::json::path::Path;
use crate::json::{Json, string};
use crate::kernel::{Call, Outcome};
use crate::{Error, Expr, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("json_extract json_extract_path", "json, path -> json",
        "The value at a path such as `$.a[0]`, `/a/0`, a key or an index. It is also written `->`. A path with `*`, or \
         a list of paths, gives a list.", r#"json_extract('{"a": [1, {"b": 2}]}', '$.a[1]')"#,
        |call| at_paths(call, |json| text(Some(json.minified())))).bound_by(|function, args| bind(function, args, Type::Json)),
    partial("json_extract_string json_extract_path_text", "json, path -> text",
        "The value at a path, as text without quotes. It is also written `->>`.", r#"json_extract_string('{"a": "x"}', 'a')"#,
        |call| at_paths(call, |json| text(json.unquoted()))).bound_by(|function, args| bind(function, args, Type::Text)),
    partial("json_value", "json, path -> text", "The JSON at a path, or NULL if it is an array or object.",
        r#"json_value('{"a": 1}', 'a')"#, |call| at_paths(call, |json| {
            text((!matches!(json.kind(), "ARRAY" | "OBJECT" | "NULL")).then(|| json.minified()))
        })).bound_by(|function, args| bind(function, args, Type::Text)),
    partial("json_exists", "text, text -> boolean", "Whether there is a value at a path.", r#"json_exists('{"a": null}', 'a')"#,
        |call| call.map2(|json, path| match Path::parse(path)? {
            path if path.has_wildcard() => Err("json_exists does not take a path with a wildcard".into()),
            path => Ok(!path.find(Json::parse(json)?).is_empty()),
        })),
    partial("json_type", "json [, path] -> text", "The name of a value's type.", "json_type('[1.5]', '$[0]')",
        |call| at_paths(call, |json| Value::Text(json.kind().into())))
        .bound_by(|function, args| bind(function, &at_root(args), Type::Text)),
    partial("json_keys", "json [, path] -> list", "The keys of an object.", r#"json_keys('{"b": 1, "a": 2}')"#,
        |call| at_paths(call, |json| texts(json.members().unwrap_or_default().iter().map(|(key, _)| key.as_str()))))
        .bound_by(|function, args| bind(function, &at_root(args), Type::list(Type::Text))),
    partial("json_array_length", "json [, path] -> ubigint", "The length of an array, or 0 for any other value.",
        "json_array_length('[1, [2, 3]]')",
        |call| at_paths(call, |json| Value::Int(json.elements().map_or(0, |all| all.len() as i128))))
        .bound_by(|function, args| bind(function, &at_root(args), Type::UInt64)),
    total("json_valid", "text -> boolean", "Whether text is JSON by the standard, which has no `NaN` or trailing commas.",
        "json_valid('{')", |call| call.map(|text| Ok(Json::parse(text).is_ok()))),
    shorthand("json", "json -> json", "The same JSON without spaces.", "json('[1,  2]')",
        |_, args| if args.len() == 1 { delegate("json_extract", &at_root(args)) } else { Ok(None) }),
    total("to_json json_quote array_to_json row_to_json", "any -> json", "A value as JSON.",
        "to_json({'a': [1, NULL], 'b': 'text'})", encode).bound_by(|function, args| match args {
            [arg] => function.bound(args, std::slice::from_ref(arg.ty()), Type::Json),
            _ => Ok(None),
        }),
    shorthand("json_array", "any, ... -> json", "An array of the arguments.", "json_array(1, 'a', NULL)", |_, args| {
        let maker = if args.is_empty() { "list_value" } else { "row" };
        delegate("to_json", &[call_of(maker, args.to_vec())?.into()])
    }),
    partial("json_object", "key, any, ... -> json", "An object of keys and values in turn.", "json_object('a', 1, 'b', [true])",
        object).seeing_nulls().bound_by(|function, args| {
            let types: Vec<Type> = args.iter().map(|arg| arg.ty().clone()).collect();
            match types.chunks(2).all(|pair| matches!(pair, [Type::Text, _])) {
                true => function.bound(args, &types, Type::Json),
                false => Ok(None),
            }
        }),
];

fn text(text: Option<String>) -> Value {
    text.map_or(Value::Null, |text| Value::Text(text.into()))
}

fn literal(text: &str) -> Operand {
    Expr::literal(Value::Text(text.into()), Type::Text).into()
}

/// The arguments, with the path `$` if none is given.
fn at_root(args: &[Operand]) -> Vec<Operand> {
    args.iter().cloned().chain((args.len() == 1).then(|| literal("$"))).collect()
}

/// Binds a function of a document and a path, which gives a `ty` for each value found. A third
/// argument is added if the path has a wildcard.
fn bind(function: &'static Function, args: &[Operand], ty: Type) -> Result<Option<Expr>> {
    let [json, path] = args else { return Ok(None) };
    let json = match json.ty() {
        Type::Text | Type::Json | Type::Null => json.clone(),
        _ => cast(json.expr.clone(), &Type::Json)?.into(),
    };
    let path: Operand = match path.ty() {
        Type::Text | Type::Null => path.clone(),
        ty if ty.is_integer() => call_of(
            "||",
            vec![call_of("||", vec![literal("$["), path.clone()])?.into(), literal("]")],
        )?
        .into(),
        Type::List(element) if **element == Type::Text => {
            let paths = fixed(function, "list of paths", &path.expr)?;
            let each = paths.items().iter().map(|path| {
                let path = Expr::literal(path.clone(), Type::Text).into();
                Ok(function.bind(&[json.clone(), path])?.into())
            });
            let absent =
                (crate::build::is_null(json.clone())?.into(), Expr::null(Type::Null).into());
            let found = call_of("list_value", each.collect::<Result<_>>()?)?;
            return crate::build::case(vec![absent], Some(found.into())).map(Some);
        }
        _ => return Ok(None),
    };
    let constant = text_of(&path.expr).map(Path::parse).transpose().map_err(Error::plan)?;
    let many = constant.is_some_and(|path| path.has_wildcard());
    let args = [json, path, Expr::boolean(many).into()];
    let args = if many { &args } else { &args[..2] };
    function.bound(
        args,
        &[Type::Text, Type::Text, Type::Bool],
        if many { Type::list(ty) } else { ty },
    )
}

fn at_paths(call: &mut Call, f: fn(Json) -> Value) -> ArrayRef {
    let (many, mut last) = (call.args.len() > 2, None::<(&str, Outcome<Path>)>);
    call.map2(|json, path: &str| {
        last.take_if(|(parsed, _)| *parsed != path);
        let path = last
            .get_or_insert_with(|| (path, Path::parse(path)))
            .1
            .as_ref()
            .map_err(String::clone)?;
        if path.has_wildcard() && !many {
            return Err("a JSON path with a wildcard must be a constant".into());
        }
        let mut found = path.find(Json::parse(json)?).into_iter().map(f);
        Ok(if many { Value::List(found.collect()) } else { found.next().unwrap_or_default() })
    })
}

fn object(call: &mut Call) -> ArrayRef {
    let exprs = call.expr.args();
    call.map_values(|args| {
        let members = args.chunks(2).zip(exprs.chunks(2)).map(|(pair, exprs)| {
            let key = pair[0].text().ok_or("the key of a JSON object cannot be NULL")?;
            Ok(format!("{}:{}", string(key), encoded(&pair[1], exprs[1].ty())))
        });
        Ok(format!("{{{}}}", members.collect::<Outcome<Vec<_>>>()?.join(",")))
    })
}
