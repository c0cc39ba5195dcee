use proptest::{
    prelude::{ProptestConfig, Strategy, prop, prop_assert_eq, proptest},
    test_runner::RngSeed,
};
use rand::{SeedableRng, rngs::SmallRng};

use super::*;
use crate::expr::Expr;

fn create_space(lists: &[&str], constraints: &[&str]) -> Result<Space, ValidationError> {
    let params =
        ('A'..).zip(lists).map(|(name, list)| (name.into(), ParamList::Computed(list.parse().unwrap()))).collect();
    let constraints = constraints.iter().map(|text| text.parse().unwrap()).collect_vec();
    Space::new(SpaceDefinition::new(&params, &constraints, &[])?)
}

/// Generates a constraint over the parameters `A` to `D`.
fn generate_constraint() -> impl Strategy<Value = String> {
    let templates =
        ["X % Y == 0", "X * Y <= 6", "X < Y or Z == 1", "X != 2 and Y + Z > 3", "X in [1, 3]", "1 < 2", "X > 3"];
    let names = prop::array::uniform3(prop::sample::select(vec!["A", "B", "C", "D"]));
    (prop::sample::select(templates.to_vec()), names)
        .prop_map(|(template, [x, y, z])| template.replace('X', x).replace('Y', y).replace('Z', z))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn enumeration_agrees_with_filtering_every_combination(
        constraints in prop::collection::vec(generate_constraint(), 1..4),
    ) {
        let lists = ["range(1, 4)", "range(1, 5)", "[2]", "[4, 1]"];
        let unconstrained = create_space(&lists, &[]).unwrap();
        let is_valid = |point: &Point| {
            let params = unconstrained.definition.get_descriptor(point);
            constraints.iter().all(|text| text.parse::<Expr>().unwrap().eval(&[&params]).unwrap().is_true())
        };
        let expected = unconstrained.list_points(99).unwrap().into_iter().filter(is_valid).sorted().collect_vec();

        let actual = create_space(&lists, &constraints.iter().map(String::as_str).collect_vec()).unwrap();
        prop_assert_eq!(&actual.list_points(99).unwrap().into_iter().sorted().collect_vec(), &expected);
        prop_assert_eq!(actual.get_size(), SpaceSize { count: expected.len() as f64, is_exact: true });
        let sample = actual.sample_point(&mut SmallRng::seed_from_u64(0));
        prop_assert_eq!(sample.is_some_and(|point| expected.contains(&point)), !expected.is_empty());
        for point in unconstrained.list_points(99).unwrap() {
            let is_located = actual.definition.find_point(&unconstrained.definition.get_descriptor(&point)).is_some();
            prop_assert_eq!(is_located, expected.contains(&point));
        }
    }
}

#[test]
fn any_constraint_can_guard_a_division() {
    let lists = ["range(4)", "range(2)"];
    assert_eq!(create_space(&lists, &["6 % A == 0", "A * B != 0"]).unwrap().get_size().count, 3.0);
    let error = create_space(&lists, &["B > 0", "6 % A == 0"]).err().unwrap();
    assert_eq!(error.to_string(), "constraints.1: division by zero, for A=0");
}

#[test]
fn duplicate_values_are_counted_once() {
    assert_eq!(create_space(&["[1, 2] + range(2, 4)"], &[]).unwrap().get_size().count, 3.0);
}

#[test]
fn large_space_of_independent_groups_has_an_exact_size() {
    let space = create_space(&["range(100)"; 6], &["A < B", "C == D"]).unwrap();
    assert_eq!(space.get_size(), SpaceSize { count: 4950.0 * 100.0 * 1e4, is_exact: true });
    assert!(space.list_points(1_000_000).is_none());
}

#[test]
fn space_too_large_to_enumerate_is_estimated_and_sampled() {
    let space = create_space(&["range(100)"; 6], &["(A + B + C + D + E + F) % 4 == 0"]).unwrap();
    let size = space.get_size();
    assert!(!size.is_exact, "expected an estimated size, got {size:?}");
    assert!((size.count / 2.5e11 - 1.0).abs() < 0.05, "expected a count within 5% of 2.5e11, got {size:?}");
    let point = space.sample_point(&mut SmallRng::seed_from_u64(1)).unwrap();
    assert_eq!(point.iter().sum::<u32>() % 4, 0);
}
