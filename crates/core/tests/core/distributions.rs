//! Densities and draws against SciPy's answers in `tests/data/distributions.json`, and at their edges.

use std::collections::BTreeMap;

use isoshard_core::random::{Law, Odds, factor_and_inverse, log_gamma};
use isoshard_core::transform::{jvp, value_and_grad};
use isoshard_core::{Array, DType, Key, linalg};
use isoshard_layout::NamedSharding;
use serde_json::{Value, from_value};

use crate::support::test_data_or_bundled;

type Case = BTreeMap<String, Array>;
/// A shape, and row-major elements.
type Recorded = (Vec<usize>, Vec<f64>);

fn recorded(section: &str) -> Vec<Case> {
    let text = test_data_or_bundled("distributions.json");
    let cases = serde_json::from_slice::<Value>(&text).unwrap()[section].take();
    let cases: Vec<BTreeMap<String, Recorded>> = from_value(cases).unwrap();
    assert!(!cases.is_empty());
    let array = |(key, (shape, values)): (String, Recorded)| {
        (key, Array::from_slice(&shape, &values, None).unwrap())
    };
    cases.into_iter().map(|case| case.into_iter().map(array).collect()).collect()
}

/// Calls `check` with each case, its family, and its parameters in both float types.
fn for_each_case(mut check: impl FnMut(&Case, Law, &[Array])) {
    let with_odds = |odds| [Law::Bernoulli(odds), Law::Categorical(odds)];
    let laws = [Law::Normal, Law::Uniform, Law::Cauchy, Law::HalfNormal, Law::StudentT]
        .into_iter()
        .chain([Odds::Probabilities, Odds::Logits].into_iter().flat_map(with_odds))
        .chain([Law::Multinomial(0), Law::Dirichlet, Law::MultivariateNormal]);
    for mut law in laws {
        for case in recorded(law.name()) {
            let mut parameters: Vec<_> =
                (0..).map_while(|n| case.get(&format!("p{n}"))).cloned().collect();
            let first = parameters[0].clone();
            match &mut law {
                Law::Multinomial(trials) => *trials = numbers(&case["trials"])[0] as u32,
                Law::Bernoulli(Odds::Logits) => parameters[0] = (&first / (1.0 - &first)).log(),
                Law::Categorical(Odds::Logits) => parameters[0] = first.log(),
                Law::MultivariateNormal => {
                    let factor = linalg::cholesky(&parameters.pop().unwrap()).unwrap();
                    parameters.extend(factor_and_inverse(&factor).unwrap());
                }
                _ => {}
            }
            for dtype in [DType::F32, DType::F64] {
                check(&case, law, &parameters.iter().map(|p| p.cast(dtype)).collect::<Vec<_>>());
            }
        }
    }
}

fn numbers(array: &Array) -> Vec<f64> {
    array.cast(DType::F64).to_vec().unwrap()
}

fn array(values: &[f64]) -> Array {
    Array::from_slice(&[values.len()], values, None).unwrap()
}

fn sample(law: Law, parameters: &[Array], shape: &[usize]) -> Array {
    law.sample(&Key::new(7), parameters, shape, &NamedSharding::unplaced())
}

/// The largest error, against the larger of the expected value and 1.
fn error(actual: &Array, expected: &Array) -> f64 {
    assert_eq!(actual.shape(), expected.shape());
    numbers(&((actual - expected).abs() / expected.abs().maximum(1)).max(..))[0]
}

#[test]
fn densities_are_those_of_scipy() {
    for_each_case(|case, law, parameters| {
        let dtype = parameters[0].dtype();
        let x = case["x"].cast(match law {
            Law::Bernoulli(_) => DType::Bool,
            Law::Categorical(_) | Law::Multinomial(_) => DType::I32,
            _ => dtype,
        });
        // Large concentrations cancel, in SciPy too.
        let tolerance = match (dtype, law) {
            (DType::F32, _) => 1e-6,
            (_, Law::Dirichlet | Law::StudentT) => 1e-10,
            _ => 1e-13,
        };
        let [log, plain] = [true, false].map(|is_log| law.density(parameters, &x, is_log));
        let errors =
            [error(&log, &case["log_prob"]), error(&plain, &case["log_prob"].exp()) / 30.0];
        assert!(errors.iter().all(|&error| error <= tolerance), "{law:?} in {dtype}: {errors:?}");
        assert_eq!(log.dtype(), dtype);
    });
}

#[test]
fn log_gamma_and_its_derivative_are_those_of_scipy() {
    for case in recorded("log_gamma") {
        let x = [case["x"].clone()];
        let (value, slope) = jvp(&x, &[x[0].zeros_like() + 1], |x| vec![log_gamma(&x[0])]);
        let errors = [error(&value[0], &case["value"]), error(&slope[0], &case["slope"])];
        assert!(errors.iter().all(|&error| error < 1e-14), "{errors:?}");
    }
    assert!(numbers(&log_gamma(&array(&[0.0, -1.5, f64::NAN]))).iter().all(|x| x.is_nan()));
}

/// The share of draws up to each of SciPy's quantiles is within 4.5 standard deviations of its level.
#[test]
fn draws_fit_their_distributions() {
    const COUNT: usize = 6000;
    for_each_case(|case, law, parameters| {
        let (points, cdf) = (&case["points"], &case["cdf"]);
        let draws = sample(law, parameters, &[&[COUNT, 1], &points.shape()[1..]].concat());
        let share = draws.cast(DType::F64).less_equal(points).cast(DType::F64).mean(0);
        let deviation = (cdf * (1.0 - cdf) / COUNT as f64).sqrt() + 1e-9;
        let worst = numbers(&((share - cdf).abs() / deviation).max(..))[0];
        assert!(worst < 4.5, "{law:?} in {}: {worst}", parameters[0].dtype());
        let densities = law.density(parameters, &draws, true);
        assert!(numbers(&densities).iter().all(|x| x.is_finite()), "{law:?} left its support");
    });
}

#[test]
fn multivariate_draws_have_their_covariance() {
    for case in recorded("MultivariateNormal") {
        let (mean, covariance) = (&case["p0"], &case["p1"]);
        let matrices = factor_and_inverse(&linalg::cholesky(covariance).unwrap()).unwrap();
        let parameters = [std::slice::from_ref(mean), &matrices].concat();
        let centred = sample(Law::MultivariateNormal, &parameters, &[20_000, mean.len()]) - mean;
        let found = centred.transpose([1, 0]).matmul(&centred) / 20_000;
        assert!(numbers(&((found - covariance).abs().max(..) / covariance.max(..)))[0] < 0.04);
    }
}

#[test]
fn derivatives_of_gamma_draws_are_unbiased() {
    // The mean of the first probability is a / (a + b).
    let (_, gradient) = value_and_grad(&[array(&[0.4, 1.6])], |a| {
        vec![(sample(Law::Dirichlet, &a, &[20_000, 2]) * array(&[1.0, 0.0])).sum(1).mean(0)]
    });
    assert!(error(&gradient[0], &array(&[0.4, -0.1])) < 0.006, "{:?}", numbers(&gradient[0]));
}

#[test]
fn values_outside_the_support_are_impossible() {
    let density = |law: Law, parameters: &[&[f64]], x: Array| {
        let parameters: Vec<_> = parameters.iter().map(|values| array(values)).collect();
        numbers(&law.density(&parameters, &x, false))
            .into_iter()
            .map(|x| (x * 1e9).round() / 1e9)
            .collect::<Vec<_>>()
    };
    let whole = |values: &[f64]| array(values).cast(DType::I64);
    let pairs = |values: Array| values.reshape(&[values.len() / 2, 2]);

    let ends = array(&[0.9, 1.0, 3.0, 3.1]);
    assert_eq!(density(Law::Uniform, &[&[1.0], &[3.0]], ends), [0.0, 0.5, 0.5, 0.0]);
    assert_eq!(
        density(Law::HalfNormal, &[&[1.0], &[1.0]], array(&[0.9, 1.0])),
        [0.0, 0.797_884_561]
    );
    let truths = array(&[0.0, 1.0, 0.0, 1.0]).cast(DType::Bool);
    let law = Law::Bernoulli(Odds::Probabilities);
    assert_eq!(density(law, &[&[0.0, 0.0, 1.0, 1.0]], truths), [1.0, 0.0, 0.0, 1.0]);
    for (odds, chances) in
        [(Odds::Probabilities, [0.0, 2.0]), (Odds::Logits, [f64::NEG_INFINITY, 5.0])]
    {
        let classes = whole(&[-1.0, 0.0, 1.0, 2.0]);
        assert_eq!(density(Law::Categorical(odds), &[&chances], classes), [0.0, 0.0, 1.0, 0.0]);
    }
    let counts = pairs(whole(&[0.0, 2.0, 1.0, 1.0, 0.0, 3.0, -1.0, 3.0]));
    assert_eq!(density(Law::Multinomial(2), &[&[0.0, 1.0]], counts), [1.0, 0.0, 0.0, 0.0]);
    let shares = pairs(array(&[0.0, 1.0, 0.5, 0.6, -0.5, 1.5]));
    assert_eq!(density(Law::Dirichlet, &[&[1.0, 3.0]], shares), [3.0, 0.0, 0.0]);

    for law in [Law::Normal, Law::Uniform, Law::Cauchy, Law::HalfNormal] {
        assert!(density(law, &[&[0.0], &[1.0]], array(&[f64::NAN]))[0].is_nan(), "{law:?}");
        assert!(density(law, &[&[0.0], &[-1.0]], array(&[0.0]))[0].is_nan(), "{law:?}");
        assert_eq!(density(law, &[&[0.0], &[1.0]], array(&[f64::INFINITY])), [0.0], "{law:?}");
    }
}

#[test]
fn extreme_parameters_give_sound_draws_and_gradients() {
    let weights = [array(&[0.0, 1e-300, 0.0, 3e-300, 0.0])];
    let classes = numbers(&sample(Law::Categorical(Odds::Probabilities), &weights, &[300]));
    assert!(classes.iter().all(|class| [1.0, 3.0].contains(class)));
    let counts = numbers(&sample(Law::Multinomial(400), &weights, &[5]));
    assert!(counts.iter().step_by(2).all(|&count| count == 0.0) && counts[1] + counts[3] == 400.0);
    assert_eq!(numbers(&sample(Law::Multinomial(0), &weights, &[5])), [0.0; 5]);
    assert_eq!(numbers(&sample(Law::Multinomial(3), &[array(&[2.0])], &[2, 1])), [3.0; 2]);

    for a in [1e-4, 1e9] {
        let draws = sample(Law::Dirichlet, &[array(&[a; 3]).cast(DType::F32)], &[200, 3]);
        assert!(numbers(&draws.sum(1)).iter().all(|sum| (sum - 1.0).abs() < 1e-6), "{a}");
    }
    let far = Law::Cauchy.density(&[array(&[0.0]), array(&[1.0])], &array(&[1e200]), true);
    assert!((numbers(&far)[0] + 400.0 * 10_f64.ln() + std::f64::consts::PI.ln()).abs() < 1e-11);

    let gradient = |law: Law, chances: &[f64], x: Array| {
        numbers(
            &value_and_grad(&[array(chances)], |p| vec![law.density(&p, &x, true).sum(..)]).1[0],
        )
    };
    let [yes, second] = [DType::Bool, DType::I64].map(|dtype| array(&[1.0]).cast(dtype));
    assert_eq!(gradient(Law::Bernoulli(Odds::Probabilities), &[1.0], yes), [1.0]);
    assert_eq!(gradient(Law::Categorical(Odds::Probabilities), &[0.0, 1.0], second), [-1.0, 0.0]);
}

#[test]
fn an_offset_of_all_logits_changes_no_draw() {
    let draw = |offset: f64| {
        let logits = array(&[offset, f64::NEG_INFINITY, offset]).cast(DType::F32);
        numbers(&sample(Law::Categorical(Odds::Logits), &[logits], &[100]))
    };
    assert!(draw(0.0).contains(&0.0) && draw(0.0).contains(&2.0));
    for offset in [-1e9, 1e6, 1e30] {
        assert_eq!(draw(offset), draw(0.0));
    }
    let certain = [array(&[1.0, f64::INFINITY, 2.0])];
    assert_eq!(numbers(&sample(Law::Categorical(Odds::Logits), &certain, &[9])), [1.0; 9]);
}

#[test]
fn students_t_tends_to_the_normal_distribution() {
    let (x, zero, one) = (array(&[1.5]), array(&[0.0]), array(&[1.0]));
    let at = |freedom: &[f64]| {
        Law::StudentT.density(&[array(freedom), zero.clone(), one.clone()], &x, true)
    };
    let normal = Law::Normal.density(&[zero.clone(), one.clone()], &x, true);
    assert!(error(&at(&[1e12, 1e16, 1e30, 1e300]), &normal.tile(0, 4)) < 1e-12);
    // The series takes over without a step.
    assert!(error(&at(&[200.0]), &at(&[200.0_f64.next_down()])) < 2e-13);
}

#[test]
fn bits_never_change() {
    let mut found = String::new();
    // Parameters of their own, since other recorded cases may stand in for those above.
    let (a, b) = (array(&[0.25, 0.5, 0.875]), array(&[1.0, 2.5, 11.0]));
    let factor = Array::from_fn(&[3, 3], None, |at| (1 + at[0] + 2 * at[1]) as f64).unwrap();
    let [lower, inverse] = factor_and_inverse(&factor).unwrap();
    let laws = [
        (Law::Normal, vec![&a, &b]),
        (Law::Uniform, vec![&a, &b]),
        (Law::Cauchy, vec![&a, &b]),
        (Law::HalfNormal, vec![&a, &b]),
        (Law::StudentT, vec![&b, &a, &a]),
        (Law::Bernoulli(Odds::Probabilities), vec![&a]),
        (Law::Bernoulli(Odds::Logits), vec![&a]),
        (Law::Categorical(Odds::Probabilities), vec![&b]),
        (Law::Categorical(Odds::Logits), vec![&a]),
        (Law::Multinomial(9), vec![&b]),
        (Law::Dirichlet, vec![&a]),
        (Law::MultivariateNormal, vec![&a, &lower, &inverse]),
    ];
    for (law, parameters) in laws {
        let results = [DType::F32, DType::F64].map(|dtype| {
            let parameters: Vec<_> = parameters.iter().map(|p| p.cast(dtype)).collect();
            let draws = sample(law, &parameters, &[100, 3]);
            let density = |p: Vec<Array>| vec![law.density(&p, &draws, true).sum(..)];
            let gradient = value_and_grad(&parameters, density).1.remove(0);
            [law.density(&parameters, &draws, true), draws, gradient].map(|x| numbers(&x)).concat()
        });
        found += &format!("{} {law:?}\n", array(&results.concat()).fingerprint().unwrap());
    }
    assert!(
        found == include_str!("../../../../tests/reference/golden_distributions.txt"),
        "\n{found}"
    );
}
