//! DuckDB's syntax and operator precedence, where sqlparser's own DuckDB dialect departs from them.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, CastKind, Expr, UnaryOperator};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::pivot_syntax::parse_clauses;
use crate::rewrites::rule;
use crate::syntax::comparison;
use crate::tokens::{is_any_word, is_word};

const PREFIX_ALIAS: u8 = 1;
const NOT: u8 = 15;
const MATCH: u8 = 22;
const OTHER_OPERATOR: u8 = 25;
const BITWISE: u8 = 27;
const POWER: u8 = 43;
const SIGN: u8 = 46;

pub(crate) const QUANTIFIERS: &[&str] = &["any", "all", "some"];

/// Words that cannot name a column, so that a missing expression is a syntax error.
const RESERVED: &[Keyword] = {
    use Keyword::*;
    &[
        AND, AS, ASC, DESC, DISTINCT, ELSE, END, EXCEPT, FROM, GROUP, HAVING, IN, INTERSECT, LIMIT,
        ON, OR, ORDER, SELECT, THEN, UNION, WHEN, WHERE,
    ]
};

#[derive(Debug, Default)]
pub(crate) struct Syntax {
    /// Whether the statement has `INTO table AS`. Without `AS`, sqlparser would take the `BY` of
    /// `BY NAME` for an alias.
    pub insert_alias: bool,
}

macro_rules! enable {
    ($($feature:ident),* $(,)?) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Syntax {
    // Some syntax, such as `//`, is only offered to this type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    enable!(
        allow_extract_custom,
        allow_extract_single_quotes,
        support_map_literal_syntax,
        supports_add_column_if_not_exists,
        supports_aggregate_order_by_with_empty_args,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_comparison_in_between_low_bound,
        supports_cte_materialization,
        supports_dictionary_syntax,
        supports_explain_with_utility_options,
        supports_factorial_operator,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_in_empty_list,
        supports_lambda_keyword_syntax,
        supports_map_typedef_with_parentheses,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_notnull_operator,
        supports_numeric_literal_underscores,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_select_wildcard_exclude,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_tilde_like_match_operator,
        supports_trailing_commas,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );

    fn is_identifier_start(&self, ch: char) -> bool {
        DuckDbDialect.is_identifier_start(ch)
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        DuckDbDialect.is_identifier_part(ch)
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '"'
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_insert_table_alias(&self) -> bool {
        self.insert_alias
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        use Precedence::*;
        match precedence {
            Colon => PREFIX_ALIAS,
            Or => 5,
            And => 10,
            UnaryNot => NOT,
            Is => 17,
            Eq => 20,
            Between | Like => MATCH,
            Xor | PgOther => OTHER_OPERATOR,
            Ampersand | Caret | Pipe => BITWISE,
            PlusMinus => 30,
            MulDivModOp => 40,
            AtTz => 44,
            DoubleColon => 50,
            Period => 100,
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let [next, after] = parser.peek_tokens_ref();
        Some(Ok(match &next.token {
            // DuckDB has no rule for `a * ~b` but the one for operators that it does not know.
            operator if after.token == Token::Tilde && is_arithmetic(operator) => OTHER_OPERATOR,
            operator if is_comparison(operator) && is_any_word(after, QUANTIFIERS) => {
                OTHER_OPERATOR
            }
            Token::Colon => PREFIX_ALIAS,
            Token::Caret => POWER,
            Token::CustomBinaryOperator(symbol) if symbol == "**" => POWER,
            Token::CustomBinaryOperator(symbol) if symbol.ends_with("IN") => MATCH,
            Token::StringConcat => OTHER_OPERATOR,
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk => MATCH,
            _ => return None,
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if let Some(rule) = rule(&parser.peek_token_ref().token).map(str::to_owned) {
            parser.advance_token();
            return Some(match rule.as_str() {
                "->" => arrow_operand(parser),
                "ANY" => parser.parse_expr(),
                pivot => parse_clauses(parser, pivot),
            });
        }
        if follows_quantifier(parser) && starts_unnoticed_query(parser, 0) {
            return Some(parser.parse_query().map(Expr::Subquery));
        }
        if parser.peek_token_ref().token == Token::LParen && starts_unnoticed_query(parser, 1) {
            parser.advance_token();
            let query = parser.parse_query().map(Expr::Subquery);
            return Some(query.and_then(|it| parser.expect_token(&Token::RParen).map(|_| it)));
        }
        let (op, precedence) = match &parser.peek_token_ref().token {
            Token::Minus => (UnaryOperator::Minus, SIGN),
            Token::Plus => (UnaryOperator::Plus, SIGN),
            Token::Tilde => (UnaryOperator::BitwiseNot, BITWISE),
            Token::AtSign => (UnaryOperator::PGAbs, BITWISE),
            Token::Word(word) if word.keyword == Keyword::NOT && follows_tight_operator(parser) => {
                return Some(
                    parser.expected_ref("parentheses around NOT", parser.peek_token_ref()),
                );
            }
            Token::Word(word) if word.keyword == Keyword::NOT => (UnaryOperator::Not, NOT),
            Token::Word(word) if RESERVED.contains(&word.keyword) => {
                return Some(parser.expected_ref("an expression", parser.peek_token_ref()));
            }
            Token::Word(word)
                if names_column(word.keyword, &parser.peek_nth_token_ref(1).token) =>
            {
                return Some(parser.parse_identifier().map(Expr::Identifier));
            }
            Token::Word(word) if word.keyword == Keyword::GROUPING => {
                let nested = parser.parse_keywords(&[Keyword::GROUPING, Keyword::SETS]);
                return nested.then(|| nested_grouping_sets(parser));
            }
            _ => return None,
        };
        parser.advance_token();
        let operand = parser.parse_subexpr(precedence);
        Some(operand.map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        match left {
            Expr::Identifier(name) if parser.consume_token(&Token::Colon) => {
                let named = |expr| Expr::Named { expr: Box::new(expr), name: name.clone() };
                Some(parser.parse_subexpr(PREFIX_ALIAS).map(named))
            }
            _ if precedence == PREFIX_ALIAS => {
                Some(parser.expected_ref("an operator", parser.peek_token_ref()))
            }
            Expr::BinaryOp { op, .. }
                if precedence == self.prec_value(Precedence::Eq) && comparison(op).is_some() =>
            {
                Some(parser.expected_ref("AND or OR between comparisons", parser.peek_token_ref()))
            }
            _ if needs_parentheses(left, precedence, parser) => Some(
                parser.expected_ref("parentheses around the left operand", parser.peek_token_ref()),
            ),
            _ => None,
        }
    }
}

pub(crate) fn is_comparison(token: &Token) -> bool {
    use Token::*;
    matches!(token, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq)
}

fn is_arithmetic(token: &Token) -> bool {
    use Token::*;
    matches!(token, Plus | Minus | Mul | Div | DuckIntDiv | Mod | Caret)
        || matches!(token, CustomBinaryOperator(symbol) if symbol == "**")
}

/// Whether the tokens just read are `ANY (` or its like.
fn follows_quantifier(parser: &Parser) -> bool {
    let before = parser.token_at(parser.get_current_index().saturating_sub(1));
    parser.get_current_token().token == Token::LParen && is_any_word(before, QUANTIFIERS)
}

/// Whether a query starts so many tokens ahead that sqlparser would take for an expression: one
/// that starts with `FROM` or `VALUES`, or has clauses after a query in parentheses.
fn starts_unnoticed_query(parser: &Parser, ahead: usize) -> bool {
    let at = |offset: usize| parser.token_at(parser.index() + ahead + offset);
    let opened = (0..).take_while(|&offset| at(offset).token == Token::LParen).count();
    let is_unusual = is_word(at(opened), "from")
        || (is_word(at(opened), "values") && at(opened + 1).token == Token::LParen);
    if opened == 0 || !(is_unusual || is_any_word(at(opened), &["select", "with"])) {
        return is_unusual;
    }
    let (mut depth, mut end) = (opened, opened);
    while depth > 0 {
        match at(end).token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::EOF => return false,
            _ => {}
        }
        end += 1;
    }
    is_any_word(at(end), &["union", "intersect", "except", "order", "limit", "offset"])
}

/// Whether the token just read is an operator whose operand cannot start with `NOT`.
fn follows_tight_operator(parser: &Parser) -> bool {
    use Token::*;
    let previous = parser.get_current_token();
    match &previous.token {
        Word(_) if is_word(previous, "from") => {
            is_word(parser.token_at(parser.get_current_index().saturating_sub(1)), "distinct")
        }
        Word(_) => is_any_word(previous, &["like", "ilike", "to", "between"]),
        LParen | LBracket | Comma | Colon | Assignment | RArrow | RParen => false,
        token => !is_comparison(token),
    }
}

/// Whether DuckDB's grammar lacks a rule for `left` before the next operator, which has `precedence`.
fn needs_parentheses(mut left: &Expr, precedence: u8, parser: &Parser) -> bool {
    use Expr::*;
    match left {
        In { .. } => return precedence > MATCH,
        Like { .. } | ILike { .. } | SimilarTo { .. } | Between { .. } => {
            return precedence >= MATCH;
        }
        BinaryOp { op, .. } if precedence == MATCH && op.to_string().contains('~') => return true,
        IsDistinctFrom(..) | IsNotDistinctFrom(..) => {
            let [_, second, third] = parser.peek_tokens_ref();
            return is_word(second, "distinct")
                || (is_word(second, "not") && is_word(third, "distinct"));
        }
        _ if precedence != MATCH => return false,
        _ => {}
    }
    loop {
        left = match left {
            BinaryOp { op: BinaryOperator::Custom(symbol), .. } if symbol.ends_with("IN") => {
                return false;
            }
            BinaryOp { left, .. } | AnyOp { left, .. } | AllOp { left, .. } => left,
            Cast { kind: CastKind::DoubleColon, expr, .. } => expr,
            IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => {
                return true;
            }
            _ => return false,
        }
    }
}

/// What follows `->` reaches as far as it can, unless another arrow ends it at once.
fn arrow_operand(parser: &mut Parser) -> Result<Expr, ParserError> {
    let mut operand = parser.parse_subexpr(OTHER_OPERATOR)?;
    if matches!(parser.peek_token_ref().token, Token::Arrow | Token::LongArrow) {
        return Ok(operand);
    }
    loop {
        match parser.get_next_precedence()? {
            ..=PREFIX_ALIAS => return Ok(operand),
            _ if parser.peek_token_ref().token == Token::Period => return Ok(operand),
            precedence => operand = parser.parse_infix(operand, precedence)?,
        }
    }
}

/// Whether a word that usually starts a literal or a call is a column here, as `next` shows.
fn names_column(keyword: Keyword, next: &Token) -> bool {
    use Keyword::*;
    match (keyword, next) {
        (DATE | TIME | TIMESTAMP | TEXT, Token::Word(alias)) => alias.quote_style.is_some(),
        (INTERVAL, Token::Word(word)) => RESERVED.contains(&word.keyword) || word.keyword == IS,
        (INTERVAL, next) => matches!(
            next,
            Token::Comma
                | Token::RParen
                | Token::EOF
                | Token::Eq
                | Token::Neq
                | Token::Lt
                | Token::LtEq
                | Token::Gt
                | Token::GtEq
                | Token::Mul
                | Token::Div
        ),
        (TRIM, next) => *next != Token::LParen,
        _ => false,
    }
}

/// The list of a `GROUPING SETS` within another. sqlparser only reads the outermost.
fn nested_grouping_sets(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let sets = parser.parse_comma_separated(|parser| {
        if parser.consume_tokens(&[Token::LParen, Token::RParen]) {
            return Ok(Vec::new());
        }
        Ok(vec![parser.parse_expr()?])
    })?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::GroupingSets(sets))
}
