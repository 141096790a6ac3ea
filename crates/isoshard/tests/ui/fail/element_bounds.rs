include!("../setup.rs");

fn floats<T: Float>(_: &Tensor<(Batch, Feature), T>) {}
fn integers<T: Integer>(_: &Tensor<(Batch, Feature), T>) {}
fn bits<T: isoshard::Bitwise>(_: &Tensor<(Batch, Feature), T>) {}
fn wide<T: isoshard::WideFloat>(_: &Tensor<(Batch, Feature), T>) {}

fn main() {
    let x = data();
    let _ = x.cast::<usize>();
    let _ = x.sum_as::<bool, _>(Batch);
    floats(&x.cast::<i32>());
    integers(&x);
    bits(&x);
    wide(&x.cast::<isoshard::bf16>());
    let _ = x.maximum(&x.cast::<f64>());
    let _ = x.less(&weight());
    let _ = x.as_array().maximum(&x);
    let _ = x.as_array().sum(Batch);
}
