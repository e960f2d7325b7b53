//! The registry of functions and operators.
//!
//! One entry holds all there is to a function: names, signatures, description, example and kernel.
//! Both front ends and the reference pages read it. Each family has a file.

mod arithmetic;
pub(crate) mod clock;
mod date_parts;
mod dates;
mod encodings;
pub(crate) mod general;
mod json;
mod like;
mod list_search;
mod lists;
mod maps;
mod math;
mod printf;
mod rebinding;
mod regexp;
mod sequences;
mod similarity;
mod strftime;
pub(crate) mod structs;
mod temporal;
mod text;
mod zones;

use std::fmt;
use std::sync::LazyLock;

use arrow_array::ArrayRef;
use foldhash::HashMap;

use crate::build::cast;
use crate::kernel::Call;
use crate::{Error, Expr, Op, Operand, Result, Type, Value, constant};

static FAMILIES: &[(&str, &[Function])] = &[
    ("Arithmetic", arithmetic::FUNCTIONS),
    ("General", general::FUNCTIONS),
    ("Math", math::FUNCTIONS),
    ("Text", text::FUNCTIONS),
    ("Text", printf::FUNCTIONS),
    ("Similarity of text", similarity::FUNCTIONS),
    ("Digests and encodings", encodings::FUNCTIONS),
    ("Patterns", like::FUNCTIONS),
    ("Patterns", regexp::FUNCTIONS),
    ("Parts of dates", date_parts::FUNCTIONS),
    ("Dates and intervals", dates::FUNCTIONS),
    ("The clock", clock::FUNCTIONS),
    ("Time zones", zones::FUNCTIONS),
    ("Dates as text", strftime::FUNCTIONS),
    ("Lists", lists::FUNCTIONS),
    ("Lists", sequences::FUNCTIONS),
    ("Searching and summarising lists", list_search::FUNCTIONS),
    ("Structs", structs::FUNCTIONS),
    ("Maps", maps::FUNCTIONS),
    ("JSON", json::FUNCTIONS),
];

/// Every function and operator, after the title of its family.
pub fn functions() -> impl Iterator<Item = (&'static str, &'static Function)> {
    FAMILIES.iter().flat_map(|(family, functions)| functions.iter().map(move |it| (*family, it)))
}

/// The function with this lowercase name or alias.
pub(crate) fn named(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
        functions().flat_map(|(_, it)| it.names().map(move |name| (name, it))).collect()
    });
    BY_NAME.get(name).copied()
}

/// A call of a registered function on arguments that already have the types it needs.
pub(crate) fn node(name: &str, args: Vec<Expr>, ty: Type) -> Expr {
    Expr::new(Op::Call(named(name).expect("the function is registered")), args, ty)
}

/// What a binder gives when it hands its arguments to another function.
fn delegate(name: &str, args: &[Operand]) -> Result<Option<Expr>> {
    crate::build::call(name, args.to_vec()).map(Some)
}

/// The value of an argument that must not vary by row.
fn fixed(function: &Function, role: &str, arg: &Expr) -> Result<Value> {
    if arg.reads_columns() {
        return Err(Error::plan(format!(
            "the {role} of \"{}\" must be a constant",
            function.name()
        )));
    }
    constant(arg)
}

/// The text of a literal.
fn text_of(expr: &Expr) -> Option<&str> {
    if let Some(Value::Text(text)) = expr.as_literal() { Some(text) } else { None }
}

type Kernel = fn(&mut Call) -> ArrayRef;

/// Builds a call whose types follow a rule, or gives `None` to leave it to the signatures.
type Binder = fn(&'static Function, &[Operand]) -> Result<Option<Expr>>;

/// A scalar function or operator.
pub struct Function {
    /// The name and then the aliases, separated by spaces.
    names: &'static str,
    /// Such as `text, bigint -> text; blob -> blob`. A word that names no type, such as `number`,
    /// is for readers, and the binder handles that form.
    signatures: &'static str,
    description: &'static str,
    example: &'static str,
    pub(crate) kernel: Kernel,
    binder: Binder,
    can_fail: fn(&[Expr], &Type) -> bool,
    strict: bool,
}

/// An entry for a function that never fails.
const fn total(
    names: &'static str,
    signatures: &'static str,
    description: &'static str,
    example: &'static str,
    kernel: Kernel,
) -> Function {
    let (binder, strict) = ((|_, _| Ok(None)) as Binder, true);
    Function {
        names,
        signatures,
        description,
        example,
        kernel,
        binder,
        can_fail: |_, _| false,
        strict,
    }
}

/// An entry for a function that fails on some arguments.
const fn partial(
    names: &'static str,
    signatures: &'static str,
    description: &'static str,
    example: &'static str,
    kernel: Kernel,
) -> Function {
    total(names, signatures, description, example, kernel).failing_if(|_, _| true)
}

/// An entry for a function that is written in terms of other expressions.
const fn shorthand(
    names: &'static str,
    signatures: &'static str,
    description: &'static str,
    example: &'static str,
    binder: Binder,
) -> Function {
    total(names, signatures, description, example, |_| unreachable!("a shorthand has no node"))
        .bound_by(binder)
}

impl Function {
    const fn bound_by(self, binder: Binder) -> Self {
        Self { binder, ..self }
    }

    const fn failing_if(self, can_fail: fn(&[Expr], &Type) -> bool) -> Self {
        Self { can_fail, ..self }
    }

    /// Lets the kernel decide what a NULL argument gives.
    const fn seeing_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    /// The main name. Digests cover it.
    pub fn name(&self) -> &'static str {
        self.names.split_once(' ').map_or(self.names, |(name, _)| name)
    }

    /// The main name and then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    /// The accepted forms, each such as `text, bigint -> text`.
    pub fn signatures(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.signatures.split("; ")
    }

    /// What it computes, in one line.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// A constant SQL expression that uses it.
    pub fn example(&self) -> &'static str {
        self.example
    }

    /// Whether it is written as a symbol before or between its arguments.
    pub fn is_operator(&self) -> bool {
        !self.names.starts_with(|first: char| first.is_ascii_alphabetic())
    }

    /// Whether the result is NULL whenever some argument is.
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    pub(crate) fn can_fail(&self, args: &[Expr], ty: &Type) -> bool {
        (self.can_fail)(args, ty)
    }

    pub(crate) fn bind(&'static self, args: &[Operand]) -> Result<Expr> {
        let expr = (self.binder)(self, args)?.map_or_else(|| self.bind_by_signature(args), Ok)?;
        expr.ty().clone().within_limits().map(|_| expr)
    }

    /// Takes the signature that needs the cheapest implicit casts, and the first of equals.
    fn bind_by_signature(&'static self, args: &[Operand]) -> Result<Expr> {
        let candidates = self.signatures().filter_map(|signature| {
            let (parameters, result) = signature.split_once("-> ")?;
            let parameters = parameters.split([',', ' ']).filter(|name| !name.is_empty());
            let types: Vec<Type> = parameters.map(Type::named).collect::<Option<_>>()?;
            let costs = args.iter().zip(&types).map(|(arg, ty)| arg.cast_cost(ty));
            let cost: u32 = (types.len() == args.len()).then(|| costs.sum::<Option<u32>>())??;
            Some((cost, types, Type::named(result)?))
        });
        let (_, types, ty) = candidates.min_by_key(|it| it.0).ok_or_else(|| self.mismatch(args))?;
        self.applied(args, &types, ty)
    }

    /// The call on `args` cast to `types`, which repeat if they are fewer.
    fn applied(&'static self, args: &[Operand], types: &[Type], ty: Type) -> Result<Expr> {
        let args =
            args.iter().zip(types.iter().cycle()).map(|(arg, ty)| cast(arg.expr.clone(), ty));
        Ok(Expr::new(Op::Call(self), args.collect::<Result<_>>()?, ty))
    }

    /// Like [`applied`](Self::applied), as a binder gives it.
    fn bound(&'static self, args: &[Operand], types: &[Type], ty: Type) -> Result<Option<Expr>> {
        self.applied(args, types, ty).map(Some)
    }

    fn mismatch(&self, args: &[Operand]) -> Error {
        let kind = if self.is_operator() { "operator" } else { "function" };
        let types = args.iter().map(|arg| arg.ty().to_string()).collect::<Vec<_>>().join(", ");
        Error::plan(format!("{kind} \"{}\" does not take arguments ({types})", self.name()))
            .with_detail(format!("Its forms are: {}.", self.signatures))
            .with_hint("Add an explicit cast.")
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
