"""Each shell is asked what it would offer."""

import shutil

import pytest
from checkout import BUILD, output

BASH = """source "$1/bash-completion/completions/racktwin"
read -ra COMP_WORDS <<<"$2"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_racktwin racktwin "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}"
"""
FISH = """source $argv[1]/fish/vendor_completions.d/racktwin.fish
complete --do-complete $argv[2] | cut -f1
"""
# zsh completes only in its line editor, so this types a tab into one, and the line then echoes itself.
ZSH = """zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1}/zsh/site-functions \\$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'racktwin() { print -r -- "offered:"${@[-1]}":end"; exit }'
zpty -w shell "$2"$'\\t'
zpty -r shell seen '*offered:[a-z-]*:end*'
print -r -- ${${seen##*offered:}%%:end*}
"""
SHELLS = {"bash": ["-c", BASH, "bash"], "zsh": ["-fc", ZSH, "zsh"], "fish": ["--no-config", "-c", FISH]}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("racktwin avail", "availability"),
        ("racktwin plan --tpo", "--tpot"),
        ("racktwin plan --brief mixtral-8x7", "mixtral-8x7b"),
        ("racktwin estimate qwen3-8b --system hgx-h1", "hgx-h100"),
        ("racktwin system gb200-nvl5", "gb200-nvl576"),
    ],
)
def test_a_shell_completes(shell, typed, offered, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    command = ["timeout", "60", shell, *SHELLS[shell], BUILD / "share", typed]
    assert output(*command, cwd=tmp_path).split() == [offered]
