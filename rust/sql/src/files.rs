//! `read_csv` and its kind, `FROM 'file'` and `COPY`.
//!
//! The host language reads and writes files, so it also judges their options. They reach it as one
//! JSON object, beside the name of the `function` and the `path`.

use everview_expr::{Error, Expr, Operand, Result, Type, Value, build, constant};
use everview_plan::FILES;
use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, Ident};

use crate::Statement;
use crate::binder::Binder;
use crate::copy_syntax::{CopyStatement, Subject};
use crate::queries::Selection;
use crate::syntax::{Placed, key, unsupported};

const READERS: &[&str] = &[
    "read_csv",
    "read_csv_auto",
    "read_parquet",
    "parquet_scan",
    "read_json",
    "read_json_auto",
    "read_ndjson",
    "read_ndjson_auto",
];

/// Those that everview adds itself: the working directory, and the columns that `COPY` fills.
const OWN_ARGUMENTS: &[&str] = &["in", "into"];

type Arguments = Vec<(String, Operand)>;

impl Binder<'_> {
    /// The rows of a call, unless `function` is not one that reads files.
    pub fn file_function(
        &mut self,
        function: &str,
        args: &[FunctionArg],
    ) -> Result<Option<Selection>> {
        if !READERS.contains(&function) {
            return Ok(None);
        }
        let Some((FunctionArg::Unnamed(FunctionArgExpr::Expr(path)), options)) = args.split_first()
        else {
            return Err(Error::plan(format!("{function} takes a path, or a list of paths")));
        };
        let options = options.iter().map(option).collect::<Result<Vec<_>>>()?;
        let arguments = self.file_arguments(function, path, options)?;
        self.files(arguments).map(Some)
    }

    /// The rows of the file that `name` is, if it is a string with a suffix, and its stem.
    pub fn named_file<'n>(&mut self, name: &'n Ident) -> Result<Option<(Selection, &'n str)>> {
        if name.quote_style != Some('\'') || !name.value.contains('.') {
            return Ok(None);
        }
        let rows =
            self.files(vec![text_argument("function", "FROM"), text_argument("path", &name.value)]);
        let file = name.value.rsplit('/').next().unwrap_or_default();
        Ok(Some((rows.at(name)?, file.split('.').next().unwrap_or_default())))
    }

    pub fn copy(&mut self, copy: &CopyStatement) -> Result<Statement> {
        let options = copy.options.iter().map(|(name, value)| (name, value)).collect();
        let mut arguments = self.file_arguments("COPY", &copy.path, options)?;
        match &copy.subject {
            Subject::Into(table, columns) => self.insert_named(table, columns, |binder, fields| {
                let types =
                    fields.iter().map(|field| text_argument(&field.name, &field.ty.to_string()));
                arguments.push(("into".into(), build::struct_pack(types.collect())?.into()));
                binder.files(arguments)
            }),
            Subject::OutOf(query) => Ok(Statement::CopyTo {
                query: self.query(query)?.into_query()?,
                arguments: json(arguments)?,
            }),
        }
    }

    fn file_arguments(
        &mut self,
        function: &str,
        path: &ast::Expr,
        options: Vec<(&Ident, &ast::Expr)>,
    ) -> Result<Arguments> {
        let path = self.constant(path, "the path of a file")?;
        let mut arguments = vec![text_argument("function", function), ("path".into(), path)];
        for (name, value) in options {
            let option = key(&name.value);
            if OWN_ARGUMENTS.contains(&option.as_str()) {
                return Err(Error::plan(format!("there is no option {option}"))).at(name);
            }
            if arguments.iter().any(|(given, _)| *given == option) {
                return Err(Error::plan(format!("the option {option} is given twice"))).at(name);
            }
            arguments.push(match value {
                ast::Expr::Identifier(word) => text_argument(&option, &word.value),
                value => (option, self.constant(value, "an option of a file")?),
            });
        }
        Ok(arguments)
    }

    fn files(&mut self, arguments: Arguments) -> Result<Selection> {
        self.reaches_outside = true;
        self.catalog.table_function(FILES, Some(&json(arguments)?)).map(Selection::from)
    }
}

/// `name = value`, `name := value` or `name => value`.
fn option(arg: &FunctionArg) -> Result<(&Ident, &ast::Expr)> {
    match arg {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => Ok((name, value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) if let ast::Expr::Identifier(name) = &**left => Ok((name, right)),
        _ => Err(unsupported("argument", arg).with_hint("Write an option as name = value.")),
    }
}

fn text_argument(name: &str, value: &str) -> (String, Operand) {
    (name.to_owned(), Expr::literal(Value::Text(value.into()), Type::Text).into())
}

fn json(arguments: Arguments) -> Result<String> {
    match constant(&build::call("to_json", vec![build::struct_pack(arguments)?.into()])?)? {
        Value::Text(object) => Ok(object.to_string()),
        _ => Err(Error::internal("to_json gave no text")),
    }
}
