//! Errors in a command's arguments.

use crate::support::*;

#[test]
fn no_error_passes_a_control_character_to_the_terminal() {
    let world = World::fresh();
    let text = "x\u{9b}31m\r\u{7}\u{1b}]0;title";
    let flag = format!("--{text}");
    for args in [
        &["task", "show", text][..],
        &["task", text],
        &["runs", &flag],
        &[&flag],
        &["completions", text],
        &["run", "--timeout", text, "Go."],
        &["show", text],
        &[text, "Go."],
    ] {
        let ran = world.relay(args.iter().copied());
        assert_ne!(ran.code, Some(0));
        assert!(ran.stderr.starts_with("error: "), "{ran:?}");
        assert!(
            !(ran.stderr + &ran.stdout).contains(|c: char| c.is_control() && c != '\n'),
            "{args:?}"
        );
    }
    world.relay(["runs", "--no-such-flag"]).exits(2);
    assert_has(
        world.relay(["runs", "--help"]).success().stdout,
        "Usage: relay runs",
    );
}
