//! What safetensors has no field for, carried in its `__metadata__`: roles, keys, ties and the state.

use std::collections::BTreeMap;

use isoshard_layout::affine::AffineMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::{error, refuse, some_of};
use crate::model::{Checkpoint, Entry, Layout, Role, State, Stored};
use crate::{Result, quoted};

const KEY: &str = "isoshard";
const VERSION: u32 = 1;
/// The most bytes of annotations with a state. Escaping may double them, and they must fit a header.
const LARGEST_TEXT: usize = 32 << 20;

/// The value of the key `isoshard`, as JSON.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Annotations {
    version: u32,
    /// Only the tensors that are more than weights under their own keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tensors: BTreeMap<String, Annotation>,
    #[serde(default, skip_serializing_if = "State::is_empty")]
    state: State,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
struct Annotation {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tied_to: Option<String>,
}

/// The `__metadata__` of a file: the source's `own`, and annotations if `entries` or `state` need any.
pub(crate) fn metadata_for(
    entries: &[&Entry],
    state: &State,
    own: &BTreeMap<String, String>,
    notes: &mut Vec<String>,
) -> BTreeMap<String, String> {
    let annotate = |Entry { name, key, role, tied_to, .. }: &Entry| {
        let annotation = Annotation {
            role: (*role != Role::Weight).then(|| role.clone()),
            key: (key != name).then(|| key.clone()),
            tied_to: tied_to.clone(),
        };
        (annotation != Annotation::default()).then(|| (name.clone(), annotation))
    };
    let tensors: BTreeMap<_, _> = entries.iter().copied().filter_map(annotate).collect();
    let mut annotations = Annotations { version: VERSION, tensors, state: state.clone() };
    // The weights are what these files are for, so a state that does not fit must not hold them up.
    let text = annotations.text().unwrap_or_else(|cause| {
        notes.push(format!(
            "the values that are not tensors were left out of the metadata: {cause}"
        ));
        annotations.state = State::default();
        serde_json::to_string(&annotations).expect("names and roles are plain JSON")
    });
    // Weights get published, and their owner may not think of the paths and settings that go along.
    let keys: Vec<_> = annotations.state.extras.iter().map(|(key, _)| key).collect();
    if !keys.is_empty() && !entries.iter().any(|entry| matches!(entry.role, Role::Optimizer(_))) {
        notes.push(format!(
            "the file's metadata keeps the source's other values: {}",
            some_of(&keys)
        ));
    }
    let mut metadata = own.clone();
    if !annotations.tensors.is_empty() || !annotations.state.is_empty() {
        metadata.insert(KEY.into(), text);
    }
    metadata
}

impl Annotations {
    fn text(&self) -> Result<String> {
        match serde_json::to_string(self) {
            Ok(text) if text.len() <= LARGEST_TEXT => Ok(text),
            Ok(_) => refuse!(Unsupported, "it is over {LARGEST_TEXT} bytes"),
            Err(cause) => refuse!(Unsupported, "{cause}"),
        }
    }

    /// Takes the annotations out of a file's `metadata`, and leaves what is the file's own.
    pub(crate) fn take(metadata: &mut BTreeMap<String, String>) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if metadata.get("format").is_some_and(|framework| framework == "pt") {
            metadata.remove("format");
        }
        let Some(text) = metadata.remove(KEY) else { return Ok(None) };
        let damaged = |cause| error!(Format, "'{KEY}' in the metadata is damaged: {cause}");
        let Versioned { version } = serde_json::from_str(&text).map_err(damaged)?;
        if version != VERSION {
            refuse!(Unsupported, "the metadata has version {version}, and only {VERSION} is known");
        }
        serde_json::from_str(&text).map(Some).map_err(damaged)
    }

    /// Gives `checkpoint` its roles, keys, ties and state.
    pub(crate) fn apply(self, checkpoint: &mut Checkpoint) -> Result<()> {
        let entries = &mut checkpoint.entries;
        let positions: FxHashMap<_, _> =
            entries.iter().enumerate().map(|(index, entry)| (entry.name.clone(), index)).collect();
        // Other tools keep the metadata while they drop or rename tensors.
        if let Some(name) = self.tensors.keys().find(|name| !positions.contains_key(*name)) {
            checkpoint.notes.push(format!(
                "the roles and the state in the metadata were left out: they tell of {}, which is \
                 not among the tensors",
                quoted(name)
            ));
            return Ok(());
        }
        let mut aliases = BTreeMap::<_, Vec<_>>::new();
        for (name, Annotation { role, key, tied_to }) in self.tensors {
            let index = positions[&name];
            if let Some(&owner) = tied_to.and_then(|owner| positions.get(&owner)) {
                aliases.entry(owner).or_default().push(index);
            }
            entries[index].role = role.unwrap_or(Role::Weight);
            entries[index].key = key.unwrap_or(name);
        }
        aliases.into_iter().try_for_each(|(owner, aliases)| tie(entries, owner, &aliases))?;
        checkpoint.state = self.state;
        Ok(())
    }
}

/// Ties whole tensors that are each stored in full. They become replicas, so that the tie is checked
/// against the data whenever one is read.
fn tie(entries: &mut [Entry], owner: usize, aliases: &[usize]) -> Result<()> {
    let Entry { name, dtype, shape, layout, .. } = entries[owner].clone();
    let replicas = |views: Vec<_>| {
        let stored = Stored { map: AffineMap::replicated(&shape, views.len()), views };
        Layout::new(move || Ok(stored.clone()))
    };
    let mut views = vec![layout.stored()?.views.swap_remove(0)];
    for &index in aliases {
        let alias = &mut entries[index];
        if (alias.dtype, &alias.shape) != (dtype, &shape) {
            refuse!(
                Format,
                "{} is tied to {}, but is unlike it",
                quoted(&alias.name),
                quoted(&name)
            );
        }
        let own = alias.layout.stored()?.views.swap_remove(0);
        (alias.layout, alias.tied_to) =
            (replicas(vec![views[0].clone(), own.clone()]), Some(name.clone()));
        views.push(own);
    }
    entries[owner].layout = replicas(views);
    Ok(())
}
