//! Functions that the host language supplies.
//!
//! A plan calls a [`UserFunction`] as it is written. [Capturing](External::captured) freezes it and
//! gives it the fingerprint by which digests know it. Only that is stored, never the code.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::ArrayRef;

use crate::build::cast;
use crate::functions::node;
use crate::{Error, Expr, Failure, Op, Operand, Result, Type};

/// A function whose meaning can still change, as the values that it reads do.
pub trait Capture: Send + Sync {
    /// The function as it is now.
    fn capture(&self) -> Result<Captured>;
}

/// A function frozen on the values that it read when it was captured.
pub struct Captured {
    /// Equal only for functions that give equal results.
    pub fingerprint: String,
    /// A digest for each thing that the fingerprint covers, by a name for people.
    pub parts: BTreeMap<String, String>,
    /// Why only a one-off query may call it, if that is so.
    pub refusal: Option<Error>,
    /// What computes it.
    pub code: Arc<dyn Code>,
}

/// Computes a function. It may be called on any thread, with no lock of the engine's held.
pub trait Code: Send + Sync {
    /// A value of the type of `call` for each of `rows` rows of its `arguments`, and the failures
    /// in row order. If `may_stop`, the values may end with the first failure.
    fn call(
        &self,
        call: &Expr,
        arguments: &[ArrayRef],
        rows: usize,
        may_stop: bool,
    ) -> Result<(ArrayRef, Vec<Failure>)>;

    /// False if it is declared to give other results for the same arguments.
    fn is_deterministic(&self) -> Result<bool> {
        Ok(true)
    }

    /// Bytes from which a worker of a cluster can make the same code.
    fn shipped(&self) -> Result<Vec<u8>> {
        Err(Error::plan("it cannot be sent to the workers: its code does not implement `shipped`"))
    }
}

#[derive(Clone)]
enum Body {
    Live(Arc<dyn Capture>),
    Frozen(Arc<dyn Code>, Option<Error>),
    Missing,
}

/// The function of an [`Op::External`]. Its types are those of the expression.
#[derive(Clone)]
pub struct External {
    /// For plans and messages. Digests do not cover it.
    pub name: String,
    /// See [`Captured::fingerprint`].
    pub fingerprint: String,
    /// Whether it is called on NULL arguments, which otherwise give NULL.
    pub sees_nulls: bool,
    /// See [`Captured::parts`].
    pub parts: BTreeMap<String, String>,
    body: Body,
}

impl External {
    /// A function as a stored plan knows it.
    pub fn without_code(
        name: String,
        fingerprint: String,
        sees_nulls: bool,
        parts: BTreeMap<String, String>,
    ) -> Self {
        Self { name, fingerprint, sees_nulls, parts, body: Body::Missing }
    }

    /// The function frozen as it is now, or `None` if it is frozen already.
    pub fn captured(&self) -> Result<Option<Self>> {
        let Body::Live(live) = &self.body else { return Ok(None) };
        let Captured { fingerprint, parts, refusal, code } = live.capture()?;
        Ok(Some(Self { fingerprint, parts, body: Body::Frozen(code, refusal), ..self.clone() }))
    }

    /// The same function, computed by `code`.
    pub fn with_code(&self, code: Arc<dyn Code>) -> Self {
        Self { body: Body::Frozen(code, None), ..self.clone() }
    }

    /// What computes it, if it was captured in this process.
    pub fn code(&self) -> Option<&Arc<dyn Code>> {
        if let Body::Frozen(code, _) = &self.body { Some(code) } else { None }
    }

    /// See [`Captured::refusal`].
    pub fn refusal(&self) -> Option<&Error> {
        if let Body::Frozen(_, refusal) = &self.body { refusal.as_ref() } else { None }
    }
}

impl fmt::Debug for External {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// What a [`UserFunction`] takes and gives.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The type of each parameter, or `None` if it takes any.
    pub parameters: Vec<Option<Type>>,
    /// How many arguments a call needs.
    pub required: usize,
    /// Whether the last parameter takes any number of arguments.
    pub is_variadic: bool,
    /// The type of the result.
    pub returns: Type,
    /// See [`External::sees_nulls`].
    pub sees_nulls: bool,
}

/// A function of the host language, as front ends call it.
#[derive(Clone, Debug)]
pub struct UserFunction {
    external: Arc<External>,
    signature: Arc<Signature>,
}

impl UserFunction {
    /// Declares the function that `live` gives.
    pub fn new(name: String, signature: Signature, live: Arc<dyn Capture>) -> Self {
        // Until they are captured, no two functions may look alike.
        static DECLARED: AtomicU64 = AtomicU64::new(0);
        let fingerprint = format!("live {}", DECLARED.fetch_add(1, Ordering::Relaxed));
        let (sees_nulls, parts, body) = (signature.sees_nulls, BTreeMap::new(), Body::Live(live));
        let external = External { name, fingerprint, sees_nulls, parts, body };
        Self { external: Arc::new(external), signature: Arc::new(signature) }
    }

    /// The function, not captured yet.
    pub fn external(&self) -> &External {
        &self.external
    }

    /// A call on `args`, which get the types of their parameters.
    pub fn call(&self, args: Vec<Operand>) -> Result<Expr> {
        let Signature { parameters, required, is_variadic, returns, .. } = &*self.signature;
        let name = &self.external.name;
        if args.len() < *required || args.len() > parameters.len() && !is_variadic {
            let expected = match parameters.len() {
                _ if *is_variadic => format!("at least {required}"),
                most if most == *required => most.to_string(),
                most => format!("{required} to {most}"),
            };
            let (noun, given) =
                (if expected == "1" { "argument" } else { "arguments" }, args.len());
            return Err(Error::plan(format!(
                "function \"{name}\" takes {expected} {noun}, not {given}"
            )));
        }
        let mut passed = Vec::with_capacity(args.len());
        for (position, arg) in args.into_iter().enumerate() {
            if has_free_parameter(&arg.expr, &mut Vec::new()) {
                let call = format!("a call of \"{name}\" on a lambda's parameter");
                return Err(Error::unsupported(call)
                    .with_hint("Unnest the list first, or give the function the whole list."));
            }
            let declared = parameters.get(position).or(parameters.last()).and_then(Option::as_ref);
            passed.push(match declared {
                None => arg.expr,
                Some(declared) => match passed_type(&arg, declared) {
                    Some(ty) => cast(arg.expr, &ty)?,
                    None => {
                        let (number, given) = (position + 1, arg.ty());
                        return Err(Error::plan(format!(
                            "argument {number} of function \"{name}\" must be {declared}, not {given}"
                        ))
                        .with_hint("Add an explicit cast."));
                    }
                },
            });
        }
        Ok(Expr::new(Op::External(self.external.clone()), passed, returns.clone()))
    }
}

/// The type in which a parameter takes `arg`. One Python class stands for several SQL types, and
/// those pass as they are.
fn passed_type(arg: &Operand, declared: &Type) -> Option<Type> {
    use Type::{Decimal, List, Map, Struct, Timestamp, TimestampTz};
    match (arg.ty(), declared) {
        (own @ Decimal(..), Decimal(..))
        | (own @ TimestampTz, Timestamp)
        | (own @ (Struct(_) | Map(_)), Struct(_) | Map(_)) => Some(own.clone()),
        (List(own), List(declared)) => {
            passed_type(&Expr::null(Type::clone(own)).into(), declared).map(Type::list)
        }
        (own, _) if declared.is_integer() && (own.is_integer() || *own == Type::HUGEINT) => {
            Some(declared.clone())
        }
        _ => arg.cast_cost(declared).map(|_| declared.clone()),
    }
}

#[recursive::recursive]
fn has_free_parameter(expr: &Expr, bound: &mut Vec<usize>) -> bool {
    match (expr.op(), expr.args()) {
        (Op::Parameter(number), _) => !bound.iter().any(|first| number / 2 == first / 2),
        (Op::Transform(first), [list, body]) => {
            let in_list = has_free_parameter(list, bound);
            bound.push(*first);
            let in_body = has_free_parameter(body, bound);
            bound.pop();
            in_list || in_body
        }
        (_, args) => args.iter().any(|arg| has_free_parameter(arg, bound)),
    }
}

/// `value`, except that it fails with the text of `failure` where that is not NULL.
pub fn value_or_failure(value: Expr, failure: Expr) -> Expr {
    let ty = value.ty().clone();
    let succeeded = Expr::new(Op::IsNull, vec![failure.clone()], Type::Bool);
    Expr::new(Op::Case, vec![succeeded, value, node("error", vec![failure], ty.clone())], ty)
}
