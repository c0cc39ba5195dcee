//! Keys that take either a single value or a list or table. serde's `untagged` would do this too, but it replaces
//! every inner error, and its line, with "did not match any variant".

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
        {self},
    },
};

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum OneOf<S, C> {
    Single(S),
    Compound(C),
}

impl<'de, S: Deserialize<'de>, C: Deserialize<'de>> Deserialize<'de> for OneOf<S, C> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOfVisitor(PhantomData))
    }
}

struct OneOfVisitor<S, C>(PhantomData<(S, C)>);

macro_rules! impl_scalar_visits {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Self::Value, E> {
            S::deserialize(value.into_deserializer()).map(OneOf::Single)
        }
    )*};
}

impl<'de, S: Deserialize<'de>, C: Deserialize<'de>> Visitor<'de> for OneOfVisitor<S, C> {
    type Value = OneOf<S, C>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value, a list or a table")
    }

    impl_scalar_visits!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        C::deserialize(SeqAccessDeserializer::new(items)).map(OneOf::Compound)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        C::deserialize(MapAccessDeserializer::new(entries)).map(OneOf::Compound)
    }
}
