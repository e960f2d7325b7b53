//! The tables and changes that `peers.py` writes, and the report that it reads.

use std::{
    cell::RefCell, collections::BTreeMap, fs, ops::Range, path::Path, rc::Rc, time::Instant,
};

#[derive(Clone, Copy)]
pub struct Delivery {
    pub id: i64,
    pub courier: i64,
    pub depot: i64,
    pub route: i64,
    pub fee: i64,
    pub km: f64,
}

#[derive(Clone)]
pub struct Workload {
    pub couriers: Vec<(i64, String)>,
    deliveries: Vec<Delivery>,
    victims: Vec<Delivery>,
    /// A weight, and the victims that get it.
    steps: Vec<(i64, Range<usize>)>,
}

impl Workload {
    pub fn read(folder: &Path) -> Self {
        let delivery = |f: &[&str]| Delivery {
            id: number(f[0]),
            courier: number(f[1]),
            depot: number(f[2]),
            route: number(f[3]),
            fee: number(f[4]),
            km: number(f[5]),
        };
        Self {
            couriers: csv(folder, "couriers", |f| (number(f[0]), f[1].to_owned())),
            deliveries: csv(folder, "deliveries", delivery),
            victims: csv(folder, "victims", delivery),
            steps: csv(folder, "steps", |f| (number(f[0]), number(f[1])..number(f[2]))),
        }
    }

    /// The seconds that `commit` takes for all deliveries, and then for each step.
    pub fn time(&self, mut commit: impl FnMut(&[Delivery], i64)) -> Vec<f64> {
        let steps = self.steps.iter().map(|(weight, rows)| (&self.victims[rows.clone()], *weight));
        std::iter::once((&self.deliveries[..], 1))
            .chain(steps)
            .map(|(rows, weight)| {
                let started = Instant::now();
                commit(rows, weight);
                started.elapsed().as_secs_f64()
            })
            .collect()
    }
}

fn csv<T>(folder: &Path, name: &str, row: impl Fn(&[&str]) -> T) -> Vec<T> {
    let text = fs::read_to_string(folder.join(name).with_extension("csv")).expect(name);
    text.lines().skip(1).map(|line| row(&line.split(',').collect::<Vec<_>>())).collect()
}

fn number<T: std::str::FromStr<Err: std::fmt::Debug>>(field: &str) -> T {
    field.parse().expect("a number")
}

/// Gives a view's changes so far, each row as JSON. It is called once the clock has stopped.
pub type Answer = Box<dyn Fn() -> Vec<(String, i64)>>;

/// A function that receives a view's changes, and the answer that they add up to.
pub fn feed<T: 'static>(json: fn(&T) -> String) -> (impl Fn(T, i64), Answer) {
    let received = Rc::new(RefCell::new(Vec::new()));
    let changes = received.clone();
    (
        move |row, weight| received.borrow_mut().push((row, weight)),
        Box::new(move || changes.borrow().iter().map(|(row, by)| (json(row), *by)).collect()),
    )
}

pub fn report(seconds: &[f64], answer: Answer) {
    let mut net = BTreeMap::<String, i64>::new();
    for (row, weight) in answer() {
        *net.entry(row).or_default() += weight;
    }
    let copies =
        |weight: i64| usize::try_from(weight).expect("no row left more often than it came");
    let rows: Vec<&str> =
        net.iter().flat_map(|(row, by)| std::iter::repeat_n(row.as_str(), copies(*by))).collect();
    println!(r#"{{"seconds": {seconds:?}, "rows": [{}]}}"#, rows.join(","));
}
