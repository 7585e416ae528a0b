//! One suite of scenarios for every real harness, with a scripted model and a scratch home.
//!
//! Each harness is started as its users start it. `.ci/harnesses` installs the pinned versions.

mod acp;
mod approvals;
mod attention;
mod installed;
mod lab;
mod limits;
mod manual;
mod model;
mod other_programs;
mod programs;
mod scenarios;
mod terminal;

/// Declares a test for each scenario, in a module for the harness.
macro_rules! suite {
    ($module:ident, $program:ident, also: [$($extra:ident),*]) => {
        mod $module {
            suite!(@tests $program:
                after_setup_it_comes_online_and_a_headless_run_answers,
                mail_reaches_the_model_at_every_moment,
                waking_outlasts_esc_and_an_api_error,
                after_a_new_conversation_a_woken_turn_shows,
                sessions_in_one_directory_stay_apart,
                outside_tmux_discover_tells_whether_it_can_be_woken,
                a_worker_asks_a_question_and_takes_a_follow_up,
                an_edit_within_anothers_claim_is_told,
                a_wormhole_moves_the_session
                $(, $extra)*
            );

            #[test]
            #[ignore = "needs the real harness, tmux, and root for a network namespace"]
            fn a_global_setup_works_as_well() {
                let lab = super::lab::Lab::with_flags(&super::programs::$program, "--global");
                super::scenarios::after_setup_it_comes_online_and_a_headless_run_answers(&lab);
            }
        }
    };
    (@tests $program:ident: $($scenario:ident),*) => {
        $(
            #[test]
            #[ignore = "needs the real harness, tmux, and root for a network namespace"]
            fn $scenario() {
                super::scenarios::$scenario(&super::lab::Lab::new(&super::programs::$program));
            }
        )*
    };
}

suite!(claude, CLAUDE, also: [
    a_subagent_takes_no_notice,
    the_released_hooks_do_not_hang_a_headless_run,
    a_background_shell_does_not_keep_it_busy,
    notices_outlast_the_working_directory
]);
suite!(codex, CODEX, also: [a_subagent_takes_no_notice]);
suite!(gemini, GEMINI, also: [a_subagent_takes_no_notice, a_filtered_environment_still_works, a_draft_is_never_typed_over]);
// Pi has no subagents.
suite!(pi, PI, also: []);
suite!(opencode, OPENCODE, also: [a_subagent_takes_no_notice]);

suite!(copilot, COPILOT, also: [a_subagent_takes_no_notice, a_draft_is_never_typed_over]);
