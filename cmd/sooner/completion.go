package main

import "fmt"

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return "Load it from the shell's start-up file:\n\n" +
		"  eval \"$(sooner completion bash)\"   # ~/.bashrc\n" +
		"  eval \"$(sooner completion zsh)\"    # ~/.zshrc\n" +
		"  sooner completion fish | source    # ~/.config/fish/config.fish"
}

// Each script has the shell call sooner with the line in COMP_LINE, and offer files if that gives nothing.
var completionScripts = map[string]string{
	"bash": `complete -o default -C sooner sooner`,
	"zsh": `(( $+functions[compdef] )) || { autoload -U compinit && compinit }
_sooner() {
  compadd -- ${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" sooner)"} || _files
}
compdef _sooner sooner`,
	"fish": `function __sooner_complete
    COMP_LINE=(commandline -cp) sooner | string match -r '.+'
    or __fish_complete_path (commandline -ct)
end
complete -c sooner -f -a '(__sooner_complete)'`,
}

func (c *completionCmd) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
