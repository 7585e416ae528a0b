//! Choosing a way to log in that needs no person.

use std::env;

use super::messages::AuthMethod;

/// The first method whose key is in the worker's environment, which the agent has inherited.
///
/// No other method is tried. It could open a browser, or discard the login that the agent has stored.
pub(super) fn unattended(methods: &[AuthMethod]) -> Option<&AuthMethod> {
    methods.iter().find(|method| has_its_key(method))
}

fn has_its_key(method: &AuthMethod) -> bool {
    match (method.kind.as_deref(), &method.meta.api_key) {
        (Some("env_var"), _) => {
            let mut variables = method.vars.iter();
            !method.vars.is_empty()
                && variables.all(|variable| variable.optional || is_set(&variable.name))
        }
        (None | Some("agent"), Some(key)) => match key.provider.as_str() {
            "openai" => is_set("CODEX_API_KEY") || is_set("OPENAI_API_KEY"),
            "google" => is_set("GEMINI_API_KEY"),
            _ => false,
        },
        _ => false,
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}
