#pragma once

/*
 * The clean-nodes subcommand, for the chart's uninstall hook: takes our labels and condition off
 * every Node, which the daemon of a node that is down could not. Returns the exit status.
 */
int clean_nodes_main(int argc, char **argv);
