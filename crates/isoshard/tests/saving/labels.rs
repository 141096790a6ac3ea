//! What a saved tree says beyond its tensors: roles, the names of axes, and optimizers' rules.

use isoshard::checkpoint::{Checkpoint, Conversion, Format, Setting, Source, load, save};
use isoshard::nn::{Activation, Linear};
use isoshard::optim::Optimizer;
use isoshard::prelude::*;
use isoshard::{DType, Key};

use crate::new_path;
use crate::support::*;

type Model = Linear<Embed, Hidden>;

#[derive(Tree)]
struct State {
    model: Model,
    optimizer: Optimizer<Model>,
    key: Key,
    epoch: u32,
}

fn state(optimizer: impl Fn(&Model) -> Optimizer<Model>) -> State {
    let model = Linear::new(Key::new(0), Embed.of(2), Hidden.of(2));
    State { optimizer: optimizer(&model), model, key: Key::new(1), epoch: 7 }
}

fn names(checkpoint: &Checkpoint) -> Vec<&str> {
    checkpoint.tensors().map(|tensor| tensor.name()).collect()
}

#[test]
fn an_export_leaves_out_the_optimizer_and_the_key() -> Result<(), Error> {
    let (_folder, path) = new_path();
    save(&path, &state(|model| Optimizer::adam(model, 0.1)))?;
    let (saved, export) = (Checkpoint::open(&path)?, path.with_extension("safetensors"));
    saved.convert(&export, &Conversion::to(Format::Safetensors).dtype(DType::BF16))?;
    let mut exported =
        Vec::from_iter(names(&Checkpoint::open(&export)?).into_iter().map(str::to_owned));
    exported.sort();
    assert_eq!(exported, ["model.bias", "model.weight"]);

    assert_eq!(names(&saved).len(), 9);
    assert_eq!(saved.values(), [("epoch".to_owned(), Setting::Int(7))]);
    saved.convert(&export, &Conversion::to(Format::Safetensors).with_optimizer(true))?;
    assert_eq!(
        load(&export, &state(|model| Optimizer::adam(model, 0.5)))?.optimizer.rate.item()?,
        0.1
    );
    Ok(())
}

#[test]
fn the_same_axes_in_another_order_are_refused() -> Result<(), Error> {
    let (_folder, path) = new_path();
    let square = Tensor::from_vec((Embed.of(2), Hidden.of(2)), vec![1.0_f32, 2.0, 3.0, 4.0])?;
    save(&path, &square)?;
    let turned = square.transpose((Hidden, Embed));
    let error = load(&path, &turned).unwrap_err().to_string();
    let cause = "is stored as (Embed, Hidden), and wanted as (Hidden, Embed); a `Source` with the order [1, 0]";
    assert!(error.contains(cause), "{error}");

    let checkpoint = Checkpoint::open(&path)?;
    assert!(checkpoint.loader().tensor::<_, f32>("tensor", turned.layout()).is_err());
    let source = Source::new("tensor").order(&[1, 0]);
    assert_eq!(
        values(&checkpoint.loader().tensor::<_, f32>(source, turned.layout())?),
        values(&turned)
    );
    assert_eq!(values(&load(&path, &square.rename(Hidden, Dim))?), values(&square));
    Ok(())
}

#[test]
fn the_moments_of_another_rule_are_refused() -> Result<(), Error> {
    let (_folder, path) = new_path();
    save(&path, &state(|model| Optimizer::sgd(model, 0.1, 0.9)))?;
    load(&path, &state(|model| Optimizer::sgd(model, 0.1, 0.5)))?;
    let lion = state(|model| Optimizer::lion(model, 0.1));
    let error = load(&path, &lion).err().unwrap().to_string();
    assert!(error.ends_with("with the rule 'sgd', not 'lion'"), "{error}");
    assert!(Checkpoint::open(&path)?.loader().prefix("optimizer.").load(&lion.optimizer).is_err());

    let error = load(&path, &lion.model).unwrap_err().to_string();
    assert!(error.ends_with("it may need the loader's prefix 'model.'"), "{error}");
    Ok(())
}

#[test]
fn an_extension_chooses_the_format() -> Result<(), Error> {
    let (_folder, path) = new_path();
    let formats =
        [("safetensors", Format::Safetensors), ("pt", Format::Torch), ("5", Format::Isoshard)];
    for (extension, format) in formats {
        save(path.with_extension(extension), &counting())?;
        assert_eq!(Checkpoint::open(path.with_extension(extension))?.format(), format);
    }
    Ok(())
}

#[test]
fn a_whole_state_is_loaded_from_the_formats_of_pytorch() -> Result<(), Error> {
    let ((_folder, path), saved) = (new_path(), state(|model| Optimizer::adam(model, 0.1)));
    save(&path, &saved)?;
    for format in [Format::Torch, Format::Dcp] {
        let other = path.with_file_name(format.name());
        Checkpoint::open(&path)?.convert(&other, &Conversion::to(format).with_optimizer(true))?;
        let like = State { epoch: 0, ..state(|model| Optimizer::adam(model, 0.5)) };
        let loaded = load(&other, &like)?;
        assert_eq!((loaded.fingerprint()?, loaded.epoch), (saved.fingerprint()?, 7), "{format}");
    }
    Ok(())
}

#[test]
fn another_variant_is_refused() -> Result<(), Error> {
    let (_folder, path) = new_path();
    save(&path, &(counting(), [Activation::Relu, Activation::Gelu]))?;
    assert_eq!(
        load(&path, &(counting(), [Activation::Relu, Activation::Gelu]))?.1[1],
        Activation::Gelu
    );
    let error = load(&path, &(counting(), [Activation::Relu; 2])).unwrap_err().to_string();
    assert!(error.ends_with("'1.1' has the variant 'Gelu', not 'Relu'"), "{error}");
    Ok(())
}
