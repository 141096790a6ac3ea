//! Values, gradients and second derivatives, against those recorded from JAX.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use isoshard_core::transform::{jvp, value_and_grad, vjp};
use isoshard_core::{Array, DType, ErrorKind, Keep, Slice, internal};
use rand::prelude::*;
use serde_json::{Value, from_value};

use crate::support::{random_mesh, random_runtime, random_sharding, test_data};

struct Case {
    name: String,
    op: String,
    tag: String,
    attributes: Value,
    is_refused: bool,
    /// By their names within the case, such as `in0` and `out`.
    tensors: HashMap<String, Array>,
}

fn cases() -> Vec<Case> {
    let file = test_data("ops.safetensors");
    let (len, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*len) as usize);
    let header: Value = serde_json::from_slice(header).unwrap();
    let tensor = |entry: &Value| {
        let dtype = match entry["dtype"].as_str().unwrap() {
            "F64" => DType::F64,
            "I64" => DType::I64,
            "BOOL" => DType::Bool,
            other => panic!("a tensor of {other}"),
        };
        let [start, end] = from_value(entry["data_offsets"].clone()).unwrap();
        let shape: Vec<usize> = from_value(entry["shape"].clone()).unwrap();
        internal::from_bytes(&data[start..end], dtype, &shape).unwrap()
    };
    let case = |case: &Value| {
        let text = |key: &str| case[key].as_str().unwrap().to_owned();
        let (name, keys): (_, Vec<String>) =
            (text("name"), from_value(case["tensors"].clone()).unwrap());
        let tensors =
            keys.iter().map(|key| (key.clone(), tensor(&header[format!("{name}/{key}")])));
        Case {
            tensors: tensors.collect(),
            name,
            op: text("op"),
            tag: text("tag"),
            attributes: case["attrs"].clone(),
            is_refused: case.get("error").is_some(),
        }
    };
    let all: Value = serde_json::from_slice(&test_data("ops.json")).unwrap();
    let cases: Vec<_> = all["cases"].as_array().unwrap().iter().map(case).collect();
    assert!(!cases.is_empty(), "there are no cases");
    cases
}

impl Case {
    fn apply(&self, inputs: &[Array]) -> Array {
        let (x, other) = (&inputs[0], || &inputs[1]);
        let attribute = |key: &str| self.attributes[key].clone();
        let list = |key| from_value::<Vec<usize>>(attribute(key)).unwrap();
        let float = |key| attribute(key).as_f64().unwrap();
        let dims: &[isize] = &match attribute("axis") {
            Value::Null => (0..x.rank() as isize).collect(),
            Value::Number(dim) => vec![dim.as_i64().unwrap() as isize],
            several => from_value(several).unwrap(),
        };
        macro_rules! reduce {
            ($method:ident) => {
                if attribute("keepdims") == true { x.$method(Keep(dims)) } else { x.$method(dims) }
            };
        }
        match self.op.as_str() {
            "negative" => -x,
            "abs" => x.abs(),
            "sign" => x.sign(),
            "floor" => x.floor(),
            "square" => x.square(),
            "reciprocal" => x.reciprocal(),
            "sqrt" => x.sqrt(),
            "rsqrt" => x.rsqrt(),
            "exp" => x.exp(),
            "expm1" => x.expm1(),
            "log" => x.log(),
            "log1p" => x.log1p(),
            "sin" => x.sin(),
            "cos" => x.cos(),
            "tanh" => x.tanh(),
            "erf" => x.erf(),
            "erfinv" => x.erfinv(),
            "sigmoid" => x.sigmoid(),
            "relu" => x.relu(),
            "silu" => x.silu(),
            "softplus" => x.softplus(),
            "gelu_tanh" => x.gelu(),
            "gelu_erf" => x.gelu_erf(),
            "add" => x + other(),
            "subtract" => x - other(),
            "multiply" => x * other(),
            "divide" => x / other(),
            "power" => x.pow(other()),
            "maximum" => x.maximum(other()),
            "minimum" => x.minimum(other()),
            "less" => x.less(other()),
            "equal" => x.equal(other()),
            "where" => x.select(other(), &inputs[2]),
            "sum" => reduce!(sum),
            "mean" => reduce!(mean),
            "prod" => reduce!(prod),
            "max" => reduce!(max),
            "min" => reduce!(min),
            "var" => reduce!(var),
            "argmax" => reduce!(argmax),
            "argmin" => reduce!(argmin),
            "logsumexp" => reduce!(logsumexp),
            "softmax" => x.softmax(dims),
            "log_softmax" => x.log_softmax(dims),
            "cumsum" => x.cumsum(dims[0]),
            "layer_norm" => x.layer_norm(-1, other(), &inputs[2], float("eps")),
            "rms_norm" => x.rms_norm(-1, other(), float("eps")),
            "causal_attention" => x.causal_attention(other(), &inputs[2], [-2, -1]),
            "cross_entropy" => x.cross_entropy(1, other()).mean(..),
            "rosenbrock" => {
                let (head, tail) = (x.subscript(..-1), x.subscript(1..));
                (100 * (tail - head.square()).square() + (1 - head).square()).sum(..)
            }
            "matmul" => x.matmul(other()),
            "einsum" => {
                let operands: Vec<_> = inputs.iter().collect();
                Array::einsum(attribute("spec").as_str().unwrap(), &operands).unwrap()
            }
            "take" => x.take(dims[0], other()),
            "take_along_axis" => x.take_along_axis(dims[0], other()),
            "scatter_add" => x.scatter_add(dims[0], other(), &inputs[2]),
            "concatenate" => Array::concatenate(inputs, dims[0]),
            "slice" => {
                let [start, stop, step] = ["start", "stop", "step"].map(list);
                let along = |dim: usize| Slice::from(start[dim]..stop[dim]).step_by(step[dim]);
                x.subscript(&(0..x.rank()).map(along).collect::<Vec<_>>()[..])
            }
            "pad" => {
                x.pad_each(&from_value::<Vec<_>>(attribute("widths")).unwrap(), float("value"))
            }
            "transpose" => x.transpose(&list("axes")[..]),
            "reshape" => x.reshape(&list("shape")),
            "broadcast_to" => x.broadcast_to(&list("shape")),
            other => panic!("there is no operation {other}"),
        }
    }

    /// Checks all that was recorded, with the floats in `dtype` and every array placed by `place`.
    fn check(&self, dtype: DType, mut place: impl FnMut(Array) -> Array) {
        let narrow = |x: &Array| if x.dtype().is_float() { x.cast(dtype) } else { x.clone() };
        let inputs = (0..).map_while(|number| self.tensors.get(&format!("in{number}")));
        let inputs: Vec<_> = inputs.map(|x| place(narrow(x))).collect();
        if self.is_refused {
            let attempt = catch_unwind(AssertUnwindSafe(|| self.apply(&inputs)));
            let message = attempt.expect_err(&self.name).downcast::<String>().unwrap();
            return assert!(
                message.starts_with(&self.op) && message.contains("empty"),
                "{message}"
            );
        }
        let out = self.apply(&inputs);
        match self.tag.as_str() {
            // JAX wraps, fills and drops instead.
            "out_of_range" => return assert_eq!(out.wait().unwrap_err().kind(), ErrorKind::Index),
            "cancellation" => self.check_pairwise_bound(&out),
            _ => self.compare("out", &out, dtype),
        }

        let Some(cotangent) = self.tensors.get("cot").map(|x| place(narrow(x))) else { return };
        let gradient = |x: Vec<Array>| {
            vjp(&x, |x| vec![self.apply(&x)]).1.call(std::slice::from_ref(&cotangent))
        };
        self.compare_each("grad", &gradient(inputs.clone()), dtype);
        if self.tensors.keys().any(|key| key.starts_with("hvp")) {
            let tangent = |(number, input): (usize, &Array)| {
                self.tensors.get(&format!("tan{number}")).map_or_else(|| input.zeros_like(), narrow)
            };
            let tangents: Vec<_> = inputs.iter().enumerate().map(tangent).map(place).collect();
            self.compare_each("hvp", &jvp(&inputs, &tangents, gradient).1, dtype);
            let slope = |x: Vec<Array>| {
                let pairs =
                    gradient(x).into_iter().zip(&tangents).filter(|(g, _)| g.dtype().is_float());
                Vec::from_iter(pairs.map(|(g, t)| (g * t).sum(..)).reduce(|a, b| a + b))
            };
            self.compare_each("hvp", &value_and_grad(&inputs, slope).1, dtype);
        }
    }

    fn compare_each(&self, prefix: &str, arrays: &[Array], dtype: DType) {
        for (number, array) in arrays.iter().enumerate().filter(|(_, x)| x.dtype().is_float()) {
            self.compare(&format!("{prefix}{number}"), array, dtype);
        }
    }

    fn compare(&self, key: &str, array: &Array, dtype: DType) {
        let (recorded, context) = (&self.tensors[key], format!("{}/{key} as {array}", self.name));
        let wanted = if recorded.dtype().is_float() { dtype } else { recorded.dtype() };
        assert_eq!((array.dtype(), array.shape()), (wanted, recorded.shape()), "{context}");

        let expected = wide(&recorded.cast(wanted));
        let largest = expected.iter().filter(|x| x.is_finite()).fold(0.0, |a, b| b.abs().max(a));
        // One huge value at a pole must not excuse the others.
        let tolerance = |value: f64| match (wanted, self.tag.as_str()) {
            (DType::F64, _) => 1e-10 * value.abs() + 1e-11,
            (DType::F32, "offset") => 3e-3 * largest,
            (DType::F32, "special") => 1e-4 * largest.min(value.abs().max(1.0)),
            (DType::F32, _) => 1e-4 * largest,
            _ => 0.0,
        };
        for (index, (found, expected)) in wide(array).into_iter().zip(expected).enumerate() {
            let is_close = expected.is_finite() && (found - expected).abs() <= tolerance(expected);
            assert!(
                is_close || found == expected || (found.is_nan() && expected.is_nan()),
                "{context}: element {index} is {found}, not {expected}"
            );
        }
    }

    /// Where terms cancel, JAX's result is noise too. Each level of the tree rounds once.
    fn check_pairwise_bound(&self, sum: &Array) {
        let terms = wide(&self.tensors["in0"]);
        let epsilon = if sum.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let levels = f64::from(terms.len().next_power_of_two().ilog2());
        let bound = levels * epsilon / 2.0 * terms.iter().map(|term| term.abs()).sum::<f64>();
        assert!((wide(sum)[0] - wide(&self.tensors["exact"])[0]).abs() <= bound, "{}", self.name);
    }
}

fn wide(array: &Array) -> Vec<f64> {
    array.cast(DType::F64).to_vec().unwrap()
}

#[test]
fn operations_agree_with_jax_on_one_device() {
    for case in cases() {
        case.check(DType::F64, |x| x);
        case.check(DType::F32, |x| x);
    }
}

#[test]
fn operations_agree_with_jax_on_random_layouts() {
    let rng = &mut SmallRng::seed_from_u64(11);
    for case in cases() {
        let (mesh, dtype) = (random_mesh(rng), *[DType::F32, DType::F64].choose(rng).unwrap());
        random_runtime(rng).0.run(|| {
            case.check(dtype, |x| x.device_put(&random_sharding(rng, &mesh, x.rank())).unwrap());
        });
    }
}
