//! Checked names.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use crate::{
    Error, Result,
    limits::{NAME_BYTES, check_size},
    model::rows::Log,
    text::{quoted, serde_as_text},
};

const DLQ: &str = ".dlq";
const PATTERNS: &str = "topiclog:patterns";

pub(crate) fn check_name(field: &str, name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid(format!("{field} is empty; give 1 to {NAME_BYTES} bytes")));
    }
    check_size(field, name.len(), NAME_BYTES)?;
    if name.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{field} {} holds a control character; remove it",
            quoted(name)
        )));
    }
    Ok(())
}

fn check_topic_name(field: &str, name: &str) -> Result<()> {
    let base = name.trim_end_matches(DLQ);
    check_name(field, base)?;
    if name.len() > base.len() + DLQ.len() {
        return Err(Error::invalid(format!(
            "{field} {} ends in .dlq twice, and a dead-letter topic has none of its own; use {}",
            quoted(name),
            quoted(&format!("{base}{DLQ}"))
        )));
    }
    Ok(())
}

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $field:literal, $check:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(Arc<str>);

        impl $type {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                $check($field, name)?;
                Ok(Self(name.into()))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $type {
            fn eq(&self, other: &str) -> bool {
                *self.0 == *other
            }
        }

        impl PartialEq<&str> for $type {
            fn eq(&self, other: &&str) -> bool {
                *self.0 == **other
            }
        }

        serde_as_text!($type);
    };
}

name!(
    /// The name of a topic. One that ends in `.dlq` names another topic's dead-letter topic.
    TopicName, "topic name", check_topic_name
);
name!(
    /// The name of a subscription, unique in its topic.
    SubscriptionName, "subscription name", check_name
);
name!(
    /// The name of one tenant of a store. Namespaces share nothing.
    Namespace, "namespace", check_name
);

impl Default for Namespace {
    fn default() -> Self {
        Self("default".into())
    }
}

impl TopicName {
    /// The topic whose config holds a namespace's patterns. It has no messages, and is never listed.
    #[doc(hidden)]
    pub fn of_patterns() -> Self {
        Self(PATTERNS.into())
    }

    /// Whether this names that topic, which users may not use.
    #[doc(hidden)]
    pub fn is_reserved(&self) -> bool {
        self.0.strip_suffix(DLQ).unwrap_or(&self.0) == PATTERNS
    }

    /// Whether this names a dead-letter topic.
    pub fn is_dlq(&self) -> bool {
        self.0.ends_with(DLQ)
    }

    /// This name without `.dlq`.
    pub fn base(&self) -> Self {
        self.0.strip_suffix(DLQ).map_or_else(|| self.clone(), |base| Self(base.into()))
    }

    /// The name of the dead-letter topic that belongs to this one.
    pub fn dlq(&self) -> Self {
        Self(format!("{}{DLQ}", self.base()).into())
    }

    pub(crate) fn log(&self) -> Log {
        if self.is_dlq() { Log::Dead } else { Log::Main }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_on_a_topic_name_does_not_count_dlq() {
        let longest = "x".repeat(NAME_BYTES);
        assert_eq!(format!("{longest}.dlq").parse::<TopicName>().unwrap().base(), *longest);
        for bad in ["", ".dlq", "a.dlq.dlq", "a\nb", "a\u{85}", &format!("{longest}x")] {
            assert!(bad.parse::<TopicName>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_refusal_suggests_only_a_name_that_is_valid() {
        let refusal = |name: &str| name.parse::<TopicName>().unwrap_err().to_string();
        assert!(refusal("a.dlq.dlq.dlq").ends_with(r#"use "a.dlq""#));
        assert!(refusal("a\n.dlq.dlq").ends_with("holds a control character; remove it"));
    }
}
