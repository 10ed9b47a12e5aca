//! A map from node positions, for look-ups that are made millions of times in a cycle.

pub(super) struct ByNode<T>(Vec<Option<Box<T>>>);

impl<T> Default for ByNode<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByNode<T> {
    #[inline]
    pub fn get(&self, node: usize) -> Option<&T> {
        self.0.get(node)?.as_deref()
    }

    pub fn get_mut(&mut self, node: usize) -> Option<&mut T> {
        self.0.get_mut(node)?.as_deref_mut()
    }

    pub fn contains(&self, node: usize) -> bool {
        self.get(node).is_some()
    }

    pub fn insert(&mut self, node: usize, value: T) {
        if self.0.len() <= node {
            self.0.resize_with(node + 1, || None);
        }
        self.0[node] = Some(Box::new(value));
    }

    pub fn remove(&mut self, node: usize) -> Option<T> {
        self.0.get_mut(node)?.take().map(|value| *value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.0.iter().enumerate().filter_map(|(node, value)| Some((node, value.as_deref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        let values = self.0.iter_mut().enumerate();
        values.filter_map(|(node, value)| Some((node, value.as_deref_mut()?)))
    }
}
