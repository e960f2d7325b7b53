//! `*` and `table.*`, with `EXCLUDE`, `REPLACE` and `RENAME`.

use everview_expr::{Error, Expr, Result};
use sqlparser::ast::{self, ExcludeSelectItem, Ident, RenameSelectItem};

use crate::binder::Binder;
use crate::nested::struct_fields;
use crate::scope::{unknown_column, unknown_table};
use crate::select::Item;
use crate::syntax::{is_default_schema, key, object, parts, place, position, refuse};

impl Binder<'_> {
    pub fn all_columns(&mut self) -> Vec<Item<'static>> {
        self.frame()
            .scope
            .0
            .iter()
            .filter(|column| column.is_in(None))
            .map(|column| Item::new(column.expr(), column.name.clone()))
            .collect()
    }

    /// The columns of a table or of all tables, or else the fields of a struct.
    fn starred(&mut self, qualifier: Option<&ast::ObjectName>) -> Result<Vec<Starred>> {
        let path = Vec::from_iter(qualifier.map(parts).transpose()?.into_iter().flatten().cloned());
        let (table, schema) = path.split_last().unzip();
        let table_key = table.map(|table| key(&table.value));
        let columns = self.frame().scope.0.iter().filter(|it| it.is_in(table_key.as_deref()));
        let columns = Vec::from_iter(columns.map(|it| Starred {
            table: it.table.clone(),
            name: it.name.clone(),
            value: it.expr(),
        }));
        let Some(table) =
            table.filter(|_| columns.is_empty() || !schema.is_some_and(is_default_schema))
        else {
            return Ok(columns);
        };
        let value = self.column(&path).ok();
        let fields = value.map(|value| struct_fields(&value.expr)).transpose()?.flatten();
        let fields = fields.ok_or_else(|| unknown_table(table, self.frame().scope.tables()))?;
        Ok(fields.into_iter().map(|(name, value)| Starred { table: None, name, value }).collect())
    }

    pub fn wildcard<'s>(
        &mut self,
        table: Option<&ast::ObjectName>,
        options: &'s ast::WildcardAdditionalOptions,
    ) -> Result<Vec<Item<'s>>> {
        let ast::WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse(&[
            (opt_ilike.is_some(), "* ILIKE"),
            (opt_except.is_some(), "* EXCEPT"),
            (opt_alias.is_some(), "an alias for *"),
        ])?;
        let mut columns = self.starred(table)?;
        if columns.is_empty() {
            return Err(
                Error::plan("* needs a FROM clause").at(position(wildcard_token.0.span.start))
            );
        }

        let excluded = match opt_exclude {
            None => &[][..],
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
        };
        for name in excluded {
            let mut prefix = parts(name)?;
            let name = prefix.pop().ok_or_else(|| Error::internal("empty name"))?;
            let table = if prefix.is_empty() { None } else { Some(key(&object(&prefix)?.value)) };
            for found in matching(&columns, table.as_deref(), name)?.into_iter().rev() {
                columns.remove(found);
            }
        }

        let mut items: Vec<Item> = columns.iter().map(Starred::item).collect();
        for replacement in opt_replace.iter().flat_map(|replace| &replace.items) {
            let name = &replacement.column_name;
            let [found] = matching(&columns, None, name)?[..] else {
                return Err(place(
                    Error::plan(format!("column \"{}\" is ambiguous", name.value)),
                    name,
                ));
            };
            let (value, syntax) = (self.expr(&replacement.expr)?, Some(&replacement.expr));
            items[found] = Item { value, name: name.value.clone(), aliased: true, syntax };
        }
        let renamed = match opt_rename {
            None => &[][..],
            Some(RenameSelectItem::Single(rename)) => std::slice::from_ref(rename),
            Some(RenameSelectItem::Multiple(renames)) => renames,
        };
        for ast::IdentWithAlias { ident, alias } in renamed {
            for found in matching(&columns, None, ident)? {
                (items[found].name, items[found].aliased) = (alias.value.clone(), true);
            }
        }
        for item in items.iter().filter(|item| item.aliased) {
            self.frame().aliases.insert(key(&item.name), item.value.clone());
        }
        Ok(items)
    }
}

/// A column or field that `*` stands for.
struct Starred {
    table: Option<String>,
    name: String,
    value: Expr,
}

impl Starred {
    fn item<'a>(&self) -> Item<'a> {
        Item::new(self.value.clone(), self.name.clone())
    }
}

/// Where the columns called `name` are. There is at least one.
fn matching(columns: &[Starred], table: Option<&str>, name: &Ident) -> Result<Vec<usize>> {
    let wanted = key(&name.value);
    let matches = |column: &Starred| {
        key(&column.name) == wanted && (table.is_none() || column.table.as_deref() == table)
    };
    let found: Vec<usize> = (0..columns.len()).filter(|&index| matches(&columns[index])).collect();
    if found.is_empty() {
        return Err(unknown_column(name, columns.iter().map(|column| column.name.as_str())));
    }
    Ok(found)
}
