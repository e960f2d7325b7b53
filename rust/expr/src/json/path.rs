//! Paths into JSON: `$.a."b c"[0][#-1].*[*]`, a pointer such as `/a/0`, or one bare key.

use super::Json;
use crate::kernel::Outcome;

enum Step {
    Key(String),
    /// From 0, or from the end if it is negative.
    Index(i64),
    /// A pointer's step, which is a key or an index as the value requires.
    Either(String),
    EveryMember,
    EveryElement,
}

pub(crate) struct Path(Vec<Step>);

impl Path {
    pub fn parse(text: &str) -> Outcome<Self> {
        let steps = match text.split_at_checked(1) {
            _ if text.is_empty() => Some(Vec::new()),
            Some(("$", rest)) => dotted(rest),
            Some(("/", rest)) => {
                let step = |part: &str| Step::Either(part.replace("~1", "/").replace("~0", "~"));
                Some(rest.split('/').map(step).collect())
            }
            _ => Some(vec![Step::Key(text.into())]),
        };
        steps
            .map(Self)
            .ok_or_else(|| format!("the JSON path '{text:.200}' is not valid, or not supported"))
    }

    /// Whether it can lead to more than one value.
    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::EveryMember | Step::EveryElement))
    }

    /// The values that it leads to, in document order.
    pub fn find<'a>(&self, root: Json<'a>) -> Vec<Json<'a>> {
        let follow = |found: Vec<Json<'a>>, step| {
            found.into_iter().flat_map(|it| children(it, step)).collect()
        };
        self.0.iter().fold(vec![root], follow)
    }
}

fn children<'a>(json: Json<'a>, step: &Step) -> Vec<Json<'a>> {
    let members = || json.members().unwrap_or_default().into_iter();
    let member = |wanted: &str| members().find(|(key, _)| key == wanted).map(|(_, value)| value);
    let element = |index: i64| {
        let elements = json.elements()?;
        let index = if index < 0 { index + elements.len() as i64 } else { index };
        elements.get(usize::try_from(index).ok()?).copied()
    };
    Vec::from_iter(match step {
        Step::Key(key) => member(key),
        Step::Index(index) => element(*index),
        Step::Either(part) => member(part).or_else(|| element(part.parse::<u32>().ok()?.into())),
        Step::EveryMember => return members().map(|(_, value)| value).collect(),
        Step::EveryElement => return json.elements().unwrap_or_default(),
    })
}

fn dotted(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix(".\"") {
            let (mut key, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break (Step::Key(key), characters.as_str()),
                    '\\' if characters.as_str().starts_with(['"', '\\']) => {
                        key.extend(characters.next())
                    }
                    other => key.push(other),
                }
            }
        } else if let Some(bare) = rest.strip_prefix('.') {
            match bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len())) {
                ("*", after) => (Step::EveryMember, after),
                (key, _) if key.is_empty() || key.starts_with('*') => return None,
                (key, after) => (Step::Key(key.into()), after),
            }
        } else {
            match rest.strip_prefix('[')?.split_once(']')? {
                ("*", after) => (Step::EveryElement, after),
                (index, after) => {
                    let from_end = index.strip_prefix('#').filter(|index| index.starts_with('-'));
                    (Step::Index(from_end.unwrap_or(index).parse().ok()?), after)
                }
            }
        };
        steps.push(step);
    }
    Some(steps)
}
