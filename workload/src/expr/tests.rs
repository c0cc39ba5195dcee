use proptest::{
    prelude::{ProptestConfig, prop_assert_eq, prop_oneof, proptest},
    test_runner::RngSeed,
};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::*;

fn evaluate_expression(text: &str) -> Result<String> {
    let scope = Values::from_iter([("A", Scalar::Int(-7)), ("device.arch", Scalar::Text("gfx90a".into()))]);
    Ok(text.parse::<Expr>()?.eval(&[&scope])?.to_string())
}

#[test]
fn expressions_evaluate_as_in_python() {
    for (text, expected) in [
        ("A // 2", "-4"),
        ("7 // -2", "-4"),
        ("A % 3", "2"),
        ("7 % -3", "-2"),
        ("7 / 2", "3.5"),
        ("4 / 2", "2.0"),
        ("-7.5 // 2", "-4.0"),
        ("-7.5 % 2", "0.5"),
        ("-2 ** 2", "-4"),
        ("2 ** -1", "0.5"),
        ("2 ** 3 ** 2", "512"),
        ("(-1) ** 10000000001", "-1"),
        ("1 < 2 < 2", "False"),
        ("1 == 1.0 == True", "True"),
        ("True + True", "2"),
        ("0 or 5", "5"),
        ("0 and 1 // 0", "0"),
        ("not 1 == 2", "True"),
        ("1 // 0 if A > 0 else 2 if A else 3", "2"),
        ("A not in (1, 2)", "True"),
        ("'gfx9' in device.arch", "True"),
        ("'a' == 1", "False"),
        ("[1] + [2] * 2", "[1, 2, 2]"),
        ("list(range(5, 0, -2))", "[5, 3, 1]"),
        ("range(3, 3)", "[]"),
        ("[2**i for i in range(4) if i != 1]", "[1, 4, 8]"),
        ("[a * b for a in [1, 2] for b in range(a, 3)]", "[1, 2, 4]"),
        ("[[A + b for b in range(A)] for A in [1, 2]]", "[[1], [2, 3]]"),
        ("[x for x in [x + 1 for x in [A]]]", "[-6]"),
        ("sum(x for x in range(4))", "6"),
        ("max([1, 2.5]) + min(3, abs(A))", "5.5"),
        ("[ceil_div(7, 2), ceil_div(A, 2), ceil_div(8, 2)]", "[4, -3, 4]"),
        ("[10, 20][-1] + 1_000 + 0x10 + int(1e-3 + 2)", "1038"),
    ] {
        assert_eq!(evaluate_expression(text).as_deref(), Ok(expected), "`{text}` does not evaluate as in Python");
    }
}

#[test]
fn errors_report_their_cause() {
    for (text, expected_message) in [
        ("a > 0", "did you mean `A`?"),
        ("ceildiv(1, 2)", "did you mean `ceil_div`?"),
        ("A > 0 && A < 9", "write `and`"),
        ("A = 1", "write `==`"),
        ("1 << 3", "2**b"),
        ("(1 + 2", "ends where `)`"),
        ("1 2", "expected an operator"),
        ("1 % 0", "division by zero"),
        ("9 ** 9 ** 9", "64 bits"),
        ("9223372036854775807 + 1", "64 bits"),
        ("range(10**12)", "the limit is 1000000"),
        ("[0] * 10**7", "the limit is 1000000"),
        ("[len(range(i)) for i in range(10**6)]", "more than 20000000 list items"),
        ("'a' < 1", "cannot compare"),
        (&format!("{}1{}", "(".repeat(9000), ")".repeat(9000)), "nest"),
        (&format!("{}1", "-".repeat(9000)), "nest"),
        (&format!("{}1", "1+".repeat(9000)), "chain"),
    ] {
        let error = evaluate_expression(text).unwrap_err().to_string();
        assert!(
            error.contains(expected_message),
            "the error for `{text:.40}` lacks `{expected_message}`: {error:.200}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn floor_division_and_modulo_satisfy_the_division_identity(a in -99..99, b in prop_oneof![-20..0, 1..20]) {
        let identity = format!("({a}) // {b} * {b} + ({a}) % {b} == {a}");
        prop_assert_eq!(evaluate_expression(&identity).unwrap(), "True");
        let remainder_bounds = format!("0 <= ({a}) % {b} / {b} < 1");
        prop_assert_eq!(evaluate_expression(&remainder_bounds).unwrap(), "True");
    }
}

#[test]
fn constant_folding_matches_evaluation_with_a_variable() {
    let tokens = "A A 0 2 63 2.5 'x' + - * / // % ** < == in not and or if else ( ) [ ] , for range( max( [A,1]";
    let tokens: Vec<_> = tokens.split(' ').collect();
    let mut rng = SmallRng::seed_from_u64(2);
    let mut parsed_count = 0;
    for _ in 0..40_000 {
        let text = (0..rng.random_range(1..7)).map(|_| *tokens.choose(&mut rng).unwrap()).collect::<Vec<_>>().join(" ");
        let Ok(expr) = text.parse::<Expr>() else { continue };
        let variable_result = expr.bind_names(&["A"], &[]).and_then(|bound| bound.eval(&[Value::Int(-7)]));
        assert_eq!(
            variable_result.map(|value| value.to_string()).ok(),
            evaluate_expression(&text).ok(),
            "constant folding changes the result of `{text}`"
        );
        parsed_count += 1;
    }
    assert!(parsed_count > 1000, "only {parsed_count} random expressions were parsed");
}

#[test]
fn template_expands_placeholders() {
    let template = Template::try_from("gemm<{T}, {N * 2}, {N > 1}>".to_string()).unwrap();
    let scope = Values::from_iter([("T", Scalar::Text("float".into())), ("N", Scalar::Int(4))]);
    assert_eq!(template.render(&[&scope]).unwrap(), "gemm<float, 8, 1>");
    assert_eq!(String::from(template), "gemm<{T}, {N * 2}, {N > 1}>");
}

#[test]
fn formatted_expression_evaluates_like_its_source() {
    let tokens = "1 0 7 2.5 9223372036854775807 x 'a' True ( ) [ ] , + - * / // % ** < <= == != and or not if else in \
                  for range list min max abs ceil_div . \" \\ é"
        .split(' ')
        .collect::<Vec<_>>();
    let mut rng = SmallRng::seed_from_u64(3);
    let mut parsed_count = 0;
    for _ in 0..30_000 {
        let text: String =
            (0..rng.random_range(1..8)).flat_map(|_| [tokens[rng.random_range(0..tokens.len())], " "]).collect();
        let Ok(expr) = text.parse::<Expr>() else { continue };
        assert_eq!(
            evaluate_expression(&format!("({expr})")).ok(),
            evaluate_expression(&text).ok(),
            "formatting changes the result of `{text}`"
        );
        parsed_count += 1;
    }
    assert!(parsed_count > 500, "only {parsed_count} random expressions were parsed");
}
