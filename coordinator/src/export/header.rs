//! Generates a self-contained C and C++ header with the picks and the lookup algorithm of `selection::nearest`.

use benchfleet_shared::{
    device::DeviceProperties,
    portfolio::PortfolioCell,
    validation::{ErrorPath, ValidationError},
    values::{Scalar, Values},
};
use benchfleet_tuning::selection::{
    nearest::{DISTANCE_TOLERANCE, get_numeric_size},
    serving::StoredPick,
};
use benchfleet_workload::{
    Workload,
    expr::{C_HELPERS, Expr},
};
use itertools::Itertools;

use super::names::collect_column_names;

/// A member of the generated struct: a parameter or a problem value.
struct Column<'a> {
    name: &'a str,
    /// The member's name, with a prefix and if necessary a suffix, so that it cannot collide with a keyword, a macro or
    /// another member.
    member: String,
    c_type: &'static str,
}

const C_STRING_TYPE: &str = "const char *";

fn to_c_identifier(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

/// Quotes `text`, with octal escapes for special characters. `?` is escaped too, because `??` starts a trigraph.
fn to_c_string_literal(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _-+.,:=()<>".contains(&byte);
    let bytes = text.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") });
    format!("\"{}\"", bytes.collect::<String>())
}

fn infer_columns<'a>(prefix: &str, rows: &[&'a Values]) -> Result<Vec<Column<'a>>, ValidationError> {
    let mut columns: Vec<Column> = Vec::new();
    for name in collect_column_names(rows.iter().copied()) {
        let values: Option<Vec<_>> = rows.iter().map(|values| values.0.get(name)).collect();
        let values = values.ok_or_else(|| {
            ValidationError::from_message(format!(
                "a C header requires the same names in every pick, but `{name}` is missing from some picks"
            ))
        })?;
        let c_type = if values.iter().any(|value| matches!(value, Scalar::Text(_))) {
            C_STRING_TYPE
        } else if values.iter().any(|value| matches!(value, Scalar::Float(_))) {
            "double "
        } else {
            "long long "
        };
        let mut member = format!("{prefix}{}", to_c_identifier(name));
        while columns.iter().any(|column| column.member == member) {
            member += "_2";
        }
        columns.push(Column { name, member, c_type });
    }
    Ok(columns)
}

impl Column<'_> {
    fn format_literal(&self, values: &Values) -> String {
        match &values.0[self.name] {
            value if self.c_type == C_STRING_TYPE => to_c_string_literal(&value.to_string()),
            Scalar::Bool(flag) => u8::from(*flag).to_string(),
            Scalar::Int(i64::MIN) => format!("({}LL - 1)", i64::MIN + 1),
            value if self.c_type == "double " => format!("{:?}", value.as_f64().unwrap_or_default()),
            value => value.to_string(),
        }
    }
}

/// Returns a C expression that tests the workload's constraints on `sizes` for the descriptor of `stored_pick`.
fn generate_validity_test(
    stored_pick: &StoredPick,
    sizes: &[&str],
    workload: Option<&Workload>,
) -> Result<String, ValidationError> {
    if stored_pick.is_defective_elsewhere {
        return Ok("0".into());
    }
    let Some(workload) = workload else { return Ok("1".into()) };
    let device_values = stored_pick.traits.as_ref().map_or_default(DeviceProperties::to_values);
    let scope: [&Values; 3] = [&stored_pick.pick.winner.params, &stored_pick.pick.problem, &device_values];
    let uses_size = |names: Vec<&str>| names.iter().any(|name| sizes.contains(name));
    if let Some((name, _)) = workload.params.iter().find(|(_, value_list)| uses_size(value_list.list_names()))
        && stored_pick.pushed.is_none()
    {
        return Err(ValidationError::from_message(format!(
            "the value list of `{name}` depends on the problem, which a C header does not support; use a constraint"
        )));
    }
    // A pushed pick has no device properties, and a stale one can lack a parameter.
    let is_known = |name: &&str| scope.iter().any(|values| values.0.contains_key(*name));
    let conjuncts = workload.constraints.iter().flat_map(Expr::split_conjuncts);
    let size_constraints =
        conjuncts.filter(|conjunct| uses_size(conjunct.list_names()) && conjunct.list_names().iter().all(is_known));
    let tests = size_constraints.map(|constraint| {
        let c_expression = constraint.bind_names(sizes, &scope).and_then(|bound| bound.to_c());
        c_expression
            .map(|c_expression| format!("bf_holds({c_expression})"))
            .at_path(format!("the constraint `{constraint}`"))
    });
    Ok(tests
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .reduce(|left, right| format!("{left} && {right}"))
        .unwrap_or("1".into()))
}

pub fn generate_header(
    workload_name: &str,
    picks: &[StoredPick],
    gaps: &[PortfolioCell],
    workload: Option<&Workload>,
) -> Result<String, ValidationError> {
    let prefix = format!("benchfleet_{}", to_c_identifier(workload_name));
    let problems = picks
        .iter()
        .map(|stored_pick| &*stored_pick.pick.problem)
        .chain(gaps.iter().map(|gap| &*gap.problem))
        .collect_vec();
    let problem_columns = infer_columns("problem_", &problems)?;
    let has_mixed_types = |column: &&Column| {
        !problems.iter().map(|problem| get_numeric_size(&problem.0[column.name]).is_some()).all_equal()
    };
    if let Some(Column { name, .. }) = problem_columns.iter().find(has_mixed_types) {
        return Err(ValidationError::from_message(format!(
            "`{name}` is a number in only some problems, but a C header requires one type per name"
        )));
    }
    let parameter_columns =
        infer_columns("param_", &picks.iter().map(|stored_pick| &*stored_pick.pick.winner.params).collect_vec())?;
    let is_size = |column: &&Column| {
        picks.iter().all(|stored_pick| get_numeric_size(&stored_pick.pick.problem.0[column.name]).is_some())
    };
    let (size_columns, exact_columns): (Vec<&Column>, Vec<&Column>) = problem_columns.iter().partition(is_size);

    let members = problem_columns
        .iter()
        .chain(&parameter_columns)
        .map(|column| format!("    {}{};\n", column.c_type, column.member))
        .join("");
    let format_row = |StoredPick { pick, .. }: &StoredPick| {
        let values = problem_columns
            .iter()
            .map(|column| column.format_literal(&pick.problem))
            .chain(parameter_columns.iter().map(|column| column.format_literal(&pick.winner.params)));
        let fixed_values = [
            to_c_string_literal(&pick.device_class),
            pick.winner.time.total_ns.0.to_string(),
            u8::from(pick.stale).to_string(),
        ];
        format!("    {{{}}},\n", fixed_values.into_iter().chain(values).join(", "))
    };
    let size_names = size_columns.iter().map(|column| column.name).collect_vec();
    let format_case = |(index, stored_pick)| {
        generate_validity_test(stored_pick, &size_names, workload)
            .map(|test| format!("    case {index}: return {test};\n"))
    };
    let cases: String = picks.iter().enumerate().map(format_case).try_collect::<_, _, ValidationError>()?;
    let format_mismatch_test = |Column { member, c_type, .. }: &&Column| match *c_type {
        C_STRING_TYPE => format!(" || strcmp(pick->{member}, {member}) != 0"),
        _ => format!(" || pick->{member} != {member}"),
    };
    let format_gap_check = |gap: &PortfolioCell| {
        let format_equality_test =
            |column: &Column| match (column.c_type, &column.member, column.format_literal(&gap.problem)) {
                (C_STRING_TYPE, member, value) => format!(" && strcmp({member}, {value}) == 0"),
                (_, member, value) => format!(" && {member} == {value}"),
            };
        format!(
            "    if (strcmp(device_class, {}) == 0{}) return NULL;\n",
            to_c_string_literal(&gap.device_class),
            problem_columns.iter().map(format_equality_test).join("")
        )
    };
    let format_distance_term =
        |Column { member, .. }: &&Column| format!(" + bf_gap((double)pick->{member}, (double){member})");
    Ok(format!(
        r#"/* Written by benchfleet. Link with -lm. */
#ifndef {prefix}_H
#define {prefix}_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#ifndef BENCHFLEET_HELPERS
#define BENCHFLEET_HELPERS
{C_HELPERS}static inline double bf_scale(double size) {{ return copysign(log1p(fabs(size)), size); }}
static inline double bf_gap(double a, double b) {{ return pow(bf_scale(a) - bf_scale(b), 2); }}
#endif

typedef struct {{
    const char *device_class;
    long long total_ns;
    int stale;
{members}}} {prefix}_pick;

static const {prefix}_pick {prefix}_picks[] = {{
{rows}}};

/* Whether a pick's descriptor meets the workload's constraints at these sizes, and was wrong at no size. */
static inline int {prefix}_is_valid(size_t index, const double *size) {{
    (void)size;
    switch (index) {{
{cases}    default: return 0;
    }}
}}

/* The pick for a problem, or for the nearest measured one whose descriptor is valid here. NULL if there is none. */
static inline const {prefix}_pick *{prefix}_find(const char *device_class{arguments}) {{
{gap_checks}    const double size[] = {{{size_values}0}};
    const {prefix}_pick *best = NULL;
    double least = INFINITY;
    for (size_t index = 0; index < {count}; index++) {{
        const {prefix}_pick *pick = &{prefix}_picks[index];
        if (strcmp(pick->device_class, device_class) != 0{mismatch}) continue;
        if (!(0{other_size})) return pick;
        const double distance = 0{distance};
        if (distance < least - {DISTANCE_TOLERANCE:?} && {prefix}_is_valid(index, size)) {{
            best = pick;
            least = distance;
        }}
    }}
    return best;
}}

#endif
"#,
        rows = picks.iter().map(format_row).join(""),
        arguments = problem_columns.iter().map(|column| format!(", {}{}", column.c_type, column.member)).join(""),
        size_values = size_columns.iter().map(|column| format!("(double){}, ", column.member)).join(""),
        gap_checks = gaps.iter().map(format_gap_check).join(""),
        count = picks.len(),
        mismatch = exact_columns.iter().map(format_mismatch_test).join(""),
        other_size = size_columns.iter().map(format_mismatch_test).join(""),
        distance = size_columns.iter().map(format_distance_term).join(""),
    ))
}
