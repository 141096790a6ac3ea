//! Items in groups. One that an error cuts short is not given.

use std::collections::VecDeque;
use std::iter::from_fn;

use super::Stream;
use crate::error::Result;

impl<T: Send + 'static> Stream<T> {
    /// The items `size` at a time. The last may be fewer.
    ///
    /// # Panics
    /// If `size` is zero.
    #[track_caller]
    pub fn chunks(self, size: usize) -> Stream<Vec<T>> {
        assert!(size > 0, "a chunk needs an item");
        self.adapt(|items| {
            let mut items = items.fuse();
            from_fn(move || {
                Some(items.by_ref().take(size).collect::<Result<Vec<_>>>())
                    .filter(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
            })
        })
    }

    /// Every `size` items in a row that begin at a multiple of `step`.
    ///
    /// # Panics
    /// If either is zero.
    #[track_caller]
    pub fn windows(self, size: usize, step: usize) -> Stream<Vec<T>>
    where
        T: Clone,
    {
        assert!(size > 0 && step > 0, "a window needs an item, and must move");
        let (mut window, mut lacking) = (VecDeque::new(), size);
        let slide = move |item| {
            if window.len() == size {
                window.pop_front();
            }
            window.push_back(item);
            lacking -= 1;
            (lacking == 0).then(|| {
                lacking = step;
                window.iter().cloned().collect()
            })
        };
        self.flat_map(slide)
    }

    /// Each run of items for which `key` gives one value, with that. A key such as `time / 60` makes windows
    /// of time.
    pub fn window_by<K: PartialEq + Send + 'static>(
        self,
        mut key: impl FnMut(&T) -> K + Send + 'static,
    ) -> Stream<(K, Vec<T>)> {
        self.adapt(|items| {
            let (mut items, mut open) = (items.fuse(), None::<(K, Vec<T>)>);
            from_fn(move || {
                for item in items.by_ref() {
                    let (own, item) = match item {
                        Ok(item) => (key(&item), item),
                        Err(error) => return Some(Err(error)),
                    };
                    match &mut open {
                        Some((shared, run)) if *shared == own => run.push(item),
                        _ => {
                            if let Some(closed) = open.replace((own, vec![item])) {
                                return Some(Ok(closed));
                            }
                        }
                    }
                }
                open.take().map(Ok)
            })
        })
    }
}
