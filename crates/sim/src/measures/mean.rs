//! The mean of several replays' figures, each with its range.

use serde_json::{Map, Value, json};

use super::Measures;

/// What tells the items of a list apart.
const IDENTITIES: [&str; 2] = ["cores", "owner"];

impl Measures {
    /// A count's mean is rounded. A single replay has no ranges.
    pub fn mean_of(replays: &[Measures]) -> Measures {
        if let [only] = replays {
            return only.clone();
        }
        // By way of JSON, so that no figure can be left out.
        let values: Vec<Value> = replays.iter().map(|measures| json!(measures)).collect();
        serde_json::from_value(mean(&values.iter().collect::<Vec<_>>()))
            .expect("a mean has the shape of its parts")
    }
}

fn mean(objects: &[&Value]) -> Value {
    let (mut means, mut ranges) = (Map::new(), Map::new());
    for (key, first) in objects.first().and_then(|object| object.as_object()).into_iter().flatten()
    {
        let values = objects.iter().map(|object| &object[key]);
        let value = match first {
            Value::Array(_) => {
                mean_of_lists(values.filter_map(Value::as_array).flatten().collect())
            }
            Value::Number(number) if !IDENTITIES.contains(&&**key) => {
                let numbers: Vec<f64> = values.filter_map(Value::as_f64).collect();
                let [least, most] =
                    [f64::min, f64::max].map(|pick| numbers.iter().copied().reduce(pick));
                ranges.insert(key.clone(), json!([least, most]));
                let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
                if number.is_u64() { json!(mean.round() as u64) } else { json!(mean) }
            }
            other => other.clone(),
        };
        means.insert(key.clone(), value);
    }
    means.insert("range".into(), ranges.into());
    means.into()
}

fn mean_of_lists(mut items: Vec<&Value>) -> Value {
    fn identity(item: &Value) -> (Option<u64>, Option<&str>) {
        (item[IDENTITIES[0]].as_u64(), item[IDENTITIES[1]].as_str())
    }
    items.sort_by_key(|item| identity(item));
    items.chunk_by(|a, b| identity(a) == identity(b)).map(mean).collect()
}
