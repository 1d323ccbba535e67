# Our own parsers, under libFuzzer.
