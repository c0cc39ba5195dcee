//! Suggests corrections for misspelt names.

use itertools::Itertools;

/// Returns a hint for an error about `unknown_name`: the most similar of `known_names`, or else a list of them.
pub fn suggest_name<S: AsRef<str>>(unknown_name: &str, known_names: impl IntoIterator<Item = S>) -> String {
    let known_names = known_names.into_iter().collect_vec();
    let compute_similarity = |name: &S| {
        let unknown_name = unknown_name.to_lowercase();
        let name = name.as_ref().to_lowercase();
        // Jaro-Winkler favours a common prefix, and Damerau-Levenshtein a small number of edits.
        strsim::jaro_winkler(&unknown_name, &name)
            .max(0.25 + strsim::normalized_damerau_levenshtein(&unknown_name, &name))
    };
    let closest = known_names
        .iter()
        .map(|name| (compute_similarity(name), name))
        .max_by(|left, right| left.0.total_cmp(&right.0));
    match closest {
        Some((similarity, name)) if similarity > 0.8 => format!("did you mean `{}`?", name.as_ref()),
        Some(_) => {
            format!("use one of {}", known_names.iter().take(30).map(|name| format!("`{}`", name.as_ref())).join(", "))
        }
        None => "none are defined".into(),
    }
}
