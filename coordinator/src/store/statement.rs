//! Defines SQL statements. Only the store can construct one, and a test prepares each against the schema.

use std::borrow::Cow;

#[derive(Debug, Clone)]
pub struct Statement(Cow<'static, str>);

impl Statement {
    /// Use [`sql!`], which also registers the statement for the test.
    pub(super) const fn from_static(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }

    /// `text` must contain no user input. Add each form of it to the test `every_statement_prepares`.
    pub(super) fn from_generated(text: String) -> Self {
        Self(Cow::Owned(text))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
inventory::collect!(Statement);

/// Builds a [`Statement`] from a constant string.
macro_rules! sql {
    ($text:expr) => {{
        #[cfg(test)]
        inventory::submit!($crate::store::statement::Statement::from_static($text));
        $crate::store::statement::Statement::from_static($text)
    }};
}
pub(super) use sql;
