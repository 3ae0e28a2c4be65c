//! An answer on its way to a file, a terminal or Claude.

use test_support::Reply;

use crate::support::*;

const ANSWER: &str = "  one\r\n\x1b]0;title\x07\x1b[2Jtwo\rthree\u{9b}\r\n";

#[test]
fn a_pipe_gets_the_answer_byte_for_byte_and_a_terminal_gets_symbols() {
    let world = World::new();
    world.worker.play([Reply::say(ANSWER)]);

    let run = world.relay(["cheap", "\x1b[31mHello."]).success();

    let id = run.noted("run");
    assert_eq!(run.stdout, ANSWER);
    assert_eq!(world.relay(["wait", id]).success().stdout, ANSWER);
    assert_eq!(world.relay(["wait", id, "--json"]).json()["result"], ANSWER);
    let shown = world.relay(["show", id]).success().stdout;
    assert_lacks(shown.strip_suffix(ANSWER).unwrap(), "\x1b");
    for args in [vec!["runs"], vec!["show", id, "--json"]] {
        assert!(
            !world
                .relay(args)
                .success()
                .stdout
                .contains(['\x1b', '\u{9b}'])
        );
    }
    for args in [["cheap", "Hello."], ["wait", id], ["show", id]] {
        Terminal::start(&world, "relay", args).shows("  one\n␛]0;title␇␛[2Jtwo␍three");
    }
}

#[test]
fn claude_reads_a_long_answer_in_pages_and_redirects_all_of_it() {
    let world = World::new();
    let answer = format!("{}The end.\r\n", "一 line\r\n".repeat(4000));
    world.worker.play([Reply::say(&answer)]);
    let run = world.relay(["cheap", "Go."]).success();
    let wait = format!("relay wait {}", run.noted("run"));
    let redirected = format!("{wait} >file; {wait} | cat >piped");
    world
        .claude
        .script(move |request| match request.results().as_slice() {
            [] => bash(&redirected),
            [_] => bash(&wait),
            [_, page] => bash(page.rsplit('`').nth(1).unwrap()),
            _ => Reply::say("Done."),
        });

    world.converse(["--allowedTools=Bash"]);

    for file in ["project/file", "project/piped"] {
        assert!(world.read(file) == answer, "{file} differs");
    }
    let results = last(&world.claude).results();
    assert_has(&results[1], "more characters: run `relay wait");
    assert_has(&results[2], "The end.");
    assert_eq!(results.concat().matches('一').count(), 4000);
}
