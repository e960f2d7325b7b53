//! What differs between two canonical queries, in a few words.
//!
//! This only explains a change; digests decide whether there is one.

mod summary;

use std::collections::{BTreeMap, BTreeSet};

use everview_expr::Digest;

use self::summary::{Item, Summary};
use crate::Query;
use crate::external::edited_functions;

const MOST_EDITS: usize = 8;
/// The most characters that are shown of either side of an edit.
const LONGEST: usize = 100;

/// Says what changed from `old` to `new`, such as "filter changed: a > 0 to a > 1".
pub fn difference(old: &Query, new: &Query) -> String {
    if old.digest() == new.digest() {
        return "nothing changed".to_owned();
    }
    let (mut edits, plan) = edited_functions(&old.plan, &new.plan);
    let edited = Query { plan, ..old.clone() };
    // Conditions are sorted by digest, so other fingerprints may leave the plan out of order.
    let old = if edits.is_empty() { edited } else { edited.canonical().unwrap_or(edited) };
    if old.digest() != new.digest() {
        let (before, after) = (Summary::of(&old), Summary::of(new));
        edits.extend(edited_parts(&before, &after));
        edits.extend(edited_columns((&old.names, &before.output), (&new.names, &after.output)));
    }
    if edits.len() > MOST_EDITS {
        let rest = edits.drain(MOST_EDITS - 1..).len();
        edits.push(format!("and {rest} more changes"));
    }
    if edits.is_empty() {
        "the same steps are combined differently".into()
    } else {
        edits.join("; ")
    }
}

fn edited_parts(old: &Summary, new: &Summary) -> Vec<String> {
    let none = BTreeMap::new();
    let parts = BTreeSet::from_iter(old.parts.keys().chain(new.parts.keys()));
    let edits = parts.into_iter().filter_map(|part| {
        let [old, new] = [old, new].map(|summary| summary.parts.get(part).unwrap_or(&none));
        let (removed, added) = (only_in(old, new), only_in(new, old));
        // What reads the same on both sides differs only by an edit beneath it.
        let listed = |own: &BTreeSet<&str>, other| {
            Vec::from_iter(own.difference(other).copied()).join(part.separator())
        };
        edit(part.name(), &listed(&removed, &added), &listed(&added, &removed))
    });
    edits.collect()
}

fn only_in<'a>(
    items: &'a BTreeMap<Digest, String>,
    others: &BTreeMap<Digest, String>,
) -> BTreeSet<&'a str> {
    items.iter().filter(|(key, _)| !others.contains_key(key)).map(|(_, text)| &**text).collect()
}

type Columns<'a> = (&'a [String], &'a [Item]);

fn edited_columns((old_names, old): Columns, (new_names, new): Columns) -> Vec<String> {
    let mut old: BTreeMap<&String, &Item> = old_names.iter().zip(old).collect();
    let kept = BTreeSet::from_iter(new_names.iter().filter(|name| old.contains_key(name)));
    let (mut edits, mut added) = (Vec::new(), Vec::new());
    for (name, is) in new_names.iter().zip(new) {
        match old.remove(name) {
            Some(was) if was.origin == is.origin => {}
            Some(was) => edits.extend(edit(&format!("column `{name}`"), &was.text, &is.text)),
            None => added.push((name, is)),
        }
    }
    let mut removed: BTreeMap<Digest, Vec<&String>> = BTreeMap::new();
    old.into_iter().for_each(|(name, was)| removed.entry(was.origin).or_default().push(name));
    for (name, is) in added {
        edits.push(match removed.get_mut(&is.origin).and_then(Vec::pop) {
            Some(former) => format!("column `{former}` renamed to `{name}`"),
            None => format!("column `{name}` added"),
        });
    }
    let removed = BTreeSet::from_iter(removed.into_values().flatten());
    edits.extend(removed.into_iter().map(|name| format!("column `{name}` removed")));
    let is_kept = |name: &&String| kept.contains(name);
    if !old_names.iter().filter(is_kept).eq(new_names.iter().filter(is_kept)) {
        edits.push("columns reordered".to_owned());
    }
    edits
}

fn edit(subject: &str, old: &str, new: &str) -> Option<String> {
    let alike = old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
    // Long texts are shown from a little before where they part.
    let is_long = old.chars().count().max(new.chars().count()) > LONGEST;
    let start = if is_long { alike.saturating_sub(LONGEST / 4) } else { 0 };
    let (was, is) = (excerpt(old, start, LONGEST), excerpt(new, start, LONGEST));
    match (old, new) {
        _ if old == new => None,
        ("", _) => Some(format!("{subject} added: {is}")),
        (_, "") => Some(format!("{subject} removed: {was}")),
        _ => Some(format!("{subject} changed: {was} to {is}")),
    }
}

fn excerpt(text: &str, start: usize, length: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(length).collect();
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{shown}{}", dots(start > 0), dots(rest.next().is_some()))
}
