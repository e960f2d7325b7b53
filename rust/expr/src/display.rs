//! Expressions as SQL-like text, for plans and messages.

use recursive::recursive;

use crate::{Expr, Op, Type, Value};

/// Shared nodes can make the text exponentially long, so it is cut off after this many bytes.
const LONGEST: usize = 1 << 16;

impl Expr {
    /// The expression as text. Column `i` is `names[i]`, or `#i` if it has no name.
    pub fn display(&self, names: &[String]) -> String {
        let mut printer = Printer { names, text: String::new() };
        printer.print(self);
        printer.text
    }
}

struct Printer<'a> {
    names: &'a [String],
    text: String,
}

/// How tightly an operator binds, or `None` for what needs no parentheses.
fn precedence(expr: &Expr) -> Option<u8> {
    match expr.op() {
        Op::Or => Some(1),
        Op::And => Some(2),
        Op::Not => Some(3),
        Op::Compare(_) | Op::IsNull | Op::InList => Some(4),
        Op::Call(function) if function.is_operator() => Some(5),
        _ => None,
    }
}

impl Printer<'_> {
    #[recursive]
    fn print(&mut self, expr: &Expr) {
        let (args, level) = (expr.args(), precedence(expr).unwrap_or(0));
        match expr.op() {
            Op::Column(index) => match self.names.get(*index) {
                Some(name) => self.text += name,
                None => self.text += &format!("#{index}"),
            },
            Op::Outer { level, index } => self.text += &format!("outer{level}#{index}"),
            Op::Parameter(number) => self.text += &format!("${number}"),
            Op::Transform(first) => {
                self.enclosed("list_transform(", &args[..1], &format!(", lambda ${first}: "), 0);
                self.enclosed("", &args[1..], ")", 0);
            }
            Op::Literal(value) => self.text += &literal(value, expr.ty()),
            Op::Cast => self.enclosed("CAST(", args, &format!(" AS {})", expr.ty()), 0),
            Op::Compare(comparison) => {
                self.list(args, &format!(" {} ", comparison.symbol()), level)
            }
            Op::And => self.list(args, " AND ", level),
            Op::Or => self.list(args, " OR ", level + 1),
            Op::Not => match args[0].op() {
                Op::IsNull => self.enclosed("", args[0].args(), " IS NOT NULL", 4),
                _ => self.enclosed("NOT ", args, "", 4),
            },
            Op::IsNull => self.enclosed("", args, " IS NULL", level),
            Op::InList => {
                self.list(&args[..1], "", level);
                self.enclosed(" IN (", &args[1..], ")", 0);
            }
            Op::Case => {
                self.text += "CASE";
                for branch in args.chunks(2) {
                    self.text += if branch.len() == 2 { " WHEN " } else { " ELSE " };
                    self.list(branch, " THEN ", 0);
                }
                self.text += " END";
            }
            Op::Coalesce => self.enclosed("coalesce(", args, ")", 0),
            Op::Try => self.enclosed("TRY(", args, ")", 0),
            Op::Normalize => self.enclosed("normalize(", args, ")", 0),
            Op::External(function) => self.enclosed(&format!("{}(", function.name), args, ")", 0),
            Op::Call(function) => match (function.is_operator(), args.len()) {
                (true, 1) => self.enclosed(function.name(), args, "", level),
                (true, _) => self.list(args, &format!(" {} ", function.name()), level),
                (false, _) => self.enclosed(&format!("{}(", function.name()), args, ")", 0),
            },
        }
    }

    fn enclosed(&mut self, before: &str, args: &[Expr], after: &str, level: u8) {
        self.text += before;
        self.list(args, ", ", level);
        self.text += after;
    }

    /// Prints `args`, with parentheses around those that bind no tighter than `level`.
    fn list(&mut self, args: &[Expr], separator: &str, level: u8) {
        for (nth, arg) in args.iter().enumerate() {
            self.text += if nth > 0 { separator } else { "" };
            if self.text.len() > LONGEST {
                return self.text.push('…');
            }
            let loose = precedence(arg).is_some_and(|own| own <= level);
            self.text += if loose { "(" } else { "" };
            self.print(arg);
            self.text += if loose { ")" } else { "" };
        }
    }
}

fn literal(value: &Value, ty: &Type) -> String {
    let text = value.display(ty);
    match value {
        Value::Null | Value::Bool(_) => text,
        Value::List(_) | Value::Struct(_) => text,
        Value::Text(_) => format!("'{}'", text.replace('\'', "''")),
        _ if ty.is_numeric() => text,
        _ => format!("{ty} '{text}'"),
    }
}
