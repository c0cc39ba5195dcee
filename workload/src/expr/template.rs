//! Text with `{expressions}` in it, such as `gemm<{TILE}>`.

use serde::{Deserialize, Serialize};

use super::{Error, Expr, Result, Scope};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    /// Each expression with the text before it.
    placeholders: Vec<(String, Expr)>,
    tail: String,
}

impl Template {
    pub fn iter_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.placeholders.iter().map(|(_, expr)| expr)
    }

    pub fn render(&self, scope: Scope) -> Result<String> {
        let mut text = String::new();
        for (prefix, expr) in &self.placeholders {
            text += prefix;
            text += &expr.eval_and_convert(scope, |value| value.to_source_text())?;
        }
        Ok(text + &self.tail)
    }
}

impl TryFrom<String> for Template {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let mut placeholders = Vec::new();
        let mut rest = text.as_str();
        while let Some((prefix, suffix)) = rest.split_once('{') {
            let (expression_text, suffix) = suffix
                .split_once('}')
                .ok_or_else(|| Error::new(format!("the template `{text}` has a `{{` without a closing `}}`")))?;
            placeholders.push((prefix.into(), expression_text.parse()?));
            rest = suffix;
        }
        Ok(Self { placeholders, tail: rest.into() })
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        let placeholders = template.placeholders.iter().map(|(prefix, expr)| format!("{prefix}{{{expr}}}"));
        placeholders.chain([template.tail]).collect()
    }
}
