//! Lists of `key=value` pairs, as Slurm and PBS log them.

/// The values of `keys` among pairs that are separated by spaces. An absent one is empty.
pub fn values<'a, const N: usize>(pairs: &'a str, keys: [&str; N]) -> [&'a str; N] {
    let mut values = [""; N];
    for (key, value) in pairs.split_ascii_whitespace().filter_map(|pair| pair.split_once('=')) {
        if let Some(place) = keys.iter().position(|&wanted| wanted == key) {
            values[place] = value;
        }
    }
    values
}
