/* Standard output, buffered. Only the main thread writes, until a crash handler takes over.
 *
 * Once a write has failed, the rest is discarded, and verbs stop when they see that. Writing and
 * flushing allocate nothing, so the crash handler may use them. */
#ifndef RELIVE_CLI_OUTPUT_H
#define RELIVE_CLI_OUTPUT_H

#include "base/buffer.h"

/* Call it before any file is opened. It takes standard output for this module alone: what a plug-in
 * prints goes to standard error, and not into the results. */
void output_start(void);

void output_write(struct slice bytes);
void output_text(const char *text);
void output_count(uint64_t count);
/* Ends the line, writes it and empties the buffer. A buffer that ran out of memory is a failure. */
void output_line(struct buffer *line);
void output_flush(void);

bool output_is_terminal(void);
/* False after a failed write. */
bool output_is_open(void);
/* The same, but it also looks whether the reader of a pipe has gone. */
bool output_has_reader(void);

/* Flushes, and reports a failed write. A reader that has gone is no failure. */
void output_finish(void);

/* For the crash handler: waits for a write in progress, then keeps every other thread out. */
void output_seize(void);

#endif
