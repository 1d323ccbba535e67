/* Reading rows from files and pipes, as people save them. */
#include "base/rows/rows.h"
#include "tests/base/fixture.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define BYTES(literal) rl_slice(literal, sizeof(literal) - 1)
#define CLEAN "{'id':'007','note':'NA'} {'id':'2','note':'null'} "

static relive_error error;

static int file_of(struct slice bytes)
{
    int file = memfd_create("rows", 0);
    assert_int_equal(pwrite(file, bytes.data, bytes.size, 0), bytes.size);
    return file;
}

static struct rows *open_rows(int descriptor, const char *field)
{
    struct rows *rows;
    assert_ok(rl_rows_open_descriptor(descriptor, fixture.allocator, &rows, &error));
    if (field)
        assert_ok(rl_rows_want(rows, field, true, &error));
    return rows;
}

/* Writes down each row, or only its line and field, and each error, until there are no more. */
static enum rows_outcome drain(struct rows *rows, bool has_field)
{
    for (struct row row;;) {
        enum rows_outcome outcome = rl_rows_next(rows, &row, &error);
        if (outcome == ROWS_ROW && has_field)
            rl_buffer_printf(&fixture.out, "%" PRIu64 "=%.*s ", row.line,
                             (int)row.values[0].text.size, (const char *)row.values[0].text.data);
        else if (outcome == ROWS_ROW)
            rl_buffer_printf(&fixture.out, "%.*s ", (int)row.json.size,
                             (const char *)row.json.data);
        else if (outcome == ROWS_BAD || outcome == ROWS_FAILED)
            rl_buffer_printf(&fixture.out, "%s(%s) ", outcome == ROWS_BAD ? "bad" : "failed",
                             error.message);
        if (outcome != ROWS_ROW && outcome != ROWS_BAD)
            return outcome;
    }
}

static const char *read_file(struct slice bytes, const char *field)
{
    int file = file_of(bytes);
    struct rows *rows = open_rows(file, field);
    drain(rows, field != NULL);
    rl_rows_close(rows);
    close(file);
    return take_output();
}

/* The same bytes must give the same when they come through a pipe one at a time. */
static const char *read_bytes(struct slice bytes, const char *field)
{
    const char *whole = read_file(bytes, field);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct rows *rows = open_rows(ends[0], field);
    rl_rows_never_wait(rows);
    enum rows_outcome outcome = ROWS_WAITING;
    for (size_t i = 0; i < bytes.size && outcome == ROWS_WAITING; i++) {
        assert_int_equal(write(ends[1], bytes.data + i, 1), 1);
        outcome = drain(rows, field != NULL);
    }
    close(ends[1]);
    if (outcome == ROWS_WAITING)
        drain(rows, field != NULL);
    rl_rows_close(rows);
    close(ends[0]);
    assert_string_equal(take_output(), whole);
    return whole;
}

static const char *read_text(const char *text, const char *field)
{
    return read_bytes(rl_slice_of(quotes(text)), field);
}

#define assert_rows(text, expected) assert_string_equal(read_text(text, NULL), quotes(expected))

static void every_spelling_of_a_file_gives_the_same_rows(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "id,note\n007,NA\n2,null\n",
        "id;note\r\n007;NA\r\n2;null",
        "id\tnote\r007\tNA\r2\tnull\r",
        "\xef\xbb\xbf'id'|'note'\n'007'|'NA'\n'2'|'null'\n",
        "sep=:\nid:note\n007:NA\n2:null\n",
        "\n id ,note \n\n007,NA\n,\n  \n2,null\n\n",
        "id, note\n007, 'NA'\n2, null\n",
        "id,note,\n007,NA,\n2,null\n",
        "id,note\n007,NA,,\n2,null,\n",
        "Notes of March\n\nid,note\n007,NA\n2,null\n",
        "Notes, March\nid;note\n007;NA\n2;null\n",
        "{'id':'007','note':'NA'}\r\n\n { 'id': '2', 'note': 'n\\u0075ll' }",
        " [\n {'id':'007',\n'note':'NA'},\n{'id':'2','note':'null'}\n]\n",
        "{\n 'id':'007','note':'NA'\n}\n{\n'id':'2','note':'null'}\n",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_string_equal(read_file(rl_slice_of(quotes(spellings[i])), NULL), quotes(CLEAN));
        assert_contains(read_text(spellings[i], "ID"), "=007 ");
    }
}

static void only_a_title_is_dropped_above_the_header(void **state)
{
    (void)state;
    assert_rows("Report,,\n,,\na,b,c\n1,2,3\n", "{'a':'1','b':'2','c':'3'} ");
    assert_string_equal(read_text("Bank\nFrom:,May\n\nid,sum\nx,2\n", "id"), "5=x ");
    assert_rows(",a\nx,y\nz,w\n", "{'column_1':'x','a':'y'} {'column_1':'z','a':'w'} ");
    assert_contains(read_file(BYTES("a,b\nx,y,z\nu,v,w\n"), NULL), "bad(line 2, column 3");
    assert_contains(read_text("a,b\nx,y\nu,v\n", "x"), "there is no column 'x'; it has 'a', 'b'");
    assert_rows("a;b,c\n1,5;2\n3;4\n", "{'a':'1,5','b,c':'2'} {'a':'3','b,c':'4'} ");
    assert_contains(read_file(BYTES("a\nx,y\nz\nw\n"), NULL), "bad(line 2, column 2");
    assert_rows("a,b\n", "");
    assert_rows("", "");
}

static void other_encodings_become_utf8(void **state)
{
    (void)state;
    const char *euro = "2=\xe2\x82\xac ";
    assert_string_equal(read_bytes(BYTES("\xff\xfez\0\n\0\xac\x20\n\0"), "z"), euro);
    assert_string_equal(read_bytes(BYTES("\0z\0\n\x20\xac"), "z"), euro);
    assert_string_equal(read_bytes(BYTES("\xc9t\xe9,b\n\x80,1\n"), "\xc3\xa9t\xc3\xa9"), euro);
    assert_string_equal(read_bytes(BYTES("\n{\"z\":\"\x80\"}"), "z"), euro);
    assert_contains(read_bytes(BYTES("\xff\xfez\0\n\0\0\xdc\n\0y\0"), "z"), "encoding) 3=y ");
    assert_contains(read_text("a,b\n\xc3\xa9,1\n2,\xe9\n", "a"), "bad(line 3, column 2 ('b'): ");
    assert_contains(read_text("PK\3\4....", NULL), "save it as CSV");

    rl_buffer_append_text(&fixture.out, "z\n");
    for (int i = 0; i < 30000; i++)
        rl_buffer_append_text(&fixture.out, "ascii\n");
    rl_buffer_append_text(&fixture.out, "\x80\n");
    assert_contains(read_file(rl_slice_of(take_output()), "z"), " 30002=\xe2\x82\xac ");
}

static void every_column_gets_a_name_of_its_own(void **state)
{
    (void)state;
    assert_rows("a,a,,a_2,a\n1,2,3,4,5\n",
                "{'a':'1','a_3':'2','column_3':'3','a_2':'4','a_4':'5'} ");
}

static void reading_goes_on_after_a_bad_row(void **state)
{
    (void)state;
    const char *csv = read_text("a,b\n'x\r\ny',1\n2\n3,4,5\n6,'7'8\n9,'0\nz,1\n", "a");
    assert_contains(csv, "2=x\r\ny bad(line 4, column 2 ('b'): the row has 1 cell and");
    assert_contains(csv, "bad(line 5, column 3: the row has 3 cells");
    assert_contains(csv, "bad(line 6, column 2 ('b'): text follows");
    assert_contains(csv, "bad(line 7, column 2 ('b'): its opening quote is never closed) 8=z ");
    const char *lines = read_text("{'a':1.50}\n{'a':x}\n[1]\n{'a':true}\n", "a");
    assert_contains(lines, "1=1.50 bad(line 2: bad JSON at column 6");
    assert_contains(lines, "bad(line 3: a row must be an object, and this is an array) 4=true ");
    assert_contains(read_text("// today\n{'a':1}\n", "a"), "bad(line 1: bad JSON at column 1");
    assert_string_equal(read_text("b|a\n{'x':1}|2\n", "a"), "2=2 ");
    const char *array = read_text("[{'a':'}\\''},7,\n{'a':2}", "a");
    assert_contains(array, "1=}\" bad(the row that starts on line 1: a row must be");
    assert_contains(array, "2=2 bad(line 2: the array has no ']'");
}

static void a_row_past_the_limit_is_bad(void **state)
{
    (void)state;
    rl_buffer_append_text(&fixture.out, "a,b\n1,2\n3,");
    memset(rl_buffer_extend(&fixture.out, ROWS_MAX_ROW_BYTES + 500000), 'x',
           ROWS_MAX_ROW_BYTES + 500000);
    rl_buffer_append_text(&fixture.out, "\n5,6\n");
    const char *rows = read_file(rl_slice_of(take_output()), "a");
    assert_contains(rows, "2=1 bad(line 3, column 2 ('b'): the row is longer than 16 MB");
    assert_contains(rows, ") 4=5 ");
}

static void a_field_is_a_key_then_a_path_then_alike(void **state)
{
    (void)state;
    assert_string_equal(read_text("{'a':{'b':1},'a.b':2}\n{'a':{'b':3}}\n{'A':{'B ':4}}", "a.b"),
                        "1=2 2=3 3=4 ");
    assert_string_equal(read_text("{'a':[5,6]}", "a.1"), "1=6 ");
    assert_string_equal(read_text("x,Case ID\n1,2\n", "case_id"), "2=2 ");
    assert_contains(read_text("Id,ID\n1,2\n", "id"), "could be the column 'Id' or 'ID'");
    assert_contains(read_text("account,b\n1,2\n", "acount"), "did you mean 'account'?");
    assert_contains(read_text("{'user':{'name':1}}", "user.nmae"), "did you mean 'user.name'?");
}

static void a_pipe_gives_each_row_once_it_is_whole(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct rows *rows = open_rows(ends[0], NULL);
    rl_rows_never_wait(rows);
    assert_int_equal(write(ends[1], "a;b\r\n1;2\r", 9), 9);
    assert_int_equal(drain(rows, false), ROWS_WAITING);
    assert_string_equal(take_output(), quotes("{'a':'1','b':'2'} "));
    assert_int_equal(rl_rows_delimiter(rows), ';');
    assert_false(rl_rows_can_rewind(rows));
    rl_rows_close(rows);
    close(ends[0]);
    close(ends[1]);
}

static void a_second_pass_sees_what_the_first_saw(void **state)
{
    (void)state;
    int file = file_of(BYTES("a,b\n\xe9,2\n"));
    struct rows *rows = open_rows(file, "b");
    drain(rows, true);
    assert_int_equal(pwrite(file, "3,4\n", 4, 8), 4);
    assert_ok(rl_rows_rewind(rows, &error));
    drain(rows, true);
    assert_string_equal(take_output(), "2=2 2=2 ");
    rl_rows_close(rows);
    close(file);
}

static void line_ends_in_a_cell_are_kept_but_hash_alike(void **state)
{
    (void)state;
    int file = file_of(BYTES("a,b\r\n\"x\r\ny\rz\",\\r\r\n"));
    struct rows *rows = open_rows(file, NULL);
    struct row row;
    assert_int_equal(rl_rows_next(rows, &row, &error), ROWS_ROW);
    assert_true(rl_slice_equal(row.json, rl_slice_of(quotes("{'a':'x\\r\\ny\\rz','b':'\\\\r'}"))));
    assert_true(
        rl_slice_equal(row.canonical, rl_slice_of(quotes("{'a':'x\\ny\\nz','b':'\\\\r'}"))));
    rl_rows_close(rows);
    close(file);
}

static relive_status count_rows(struct slice bytes)
{
    int file = file_of(bytes);
    struct rows *rows = NULL;
    relive_status status = rl_rows_open_descriptor(file, fixture.allocator, &rows, &error);
    if (status == RELIVE_OK)
        status = rl_rows_want(rows, "a", true, &error);
    for (struct row row; status == RELIVE_OK;) {
        enum rows_outcome outcome = rl_rows_next(rows, &row, &error);
        if (outcome == ROWS_END)
            break;
        status = outcome == ROWS_ROW ? RELIVE_OK : error.status;
    }
    rl_rows_close(rows);
    close(file);
    return status;
}

static relive_status read_both_formats(void)
{
    relive_status status = count_rows(BYTES("a,a,\n\"\"\"\n\",\xe9,3\n"));
    return status == RELIVE_OK ? count_rows(BYTES("\xff\xfe{\0\"\0a\0\"\0:\0[\0]\0}\0")) : status;
}

static void no_memory_fails_cleanly(void **state)
{
    (void)state;
    fail_each_allocation(read_both_formats);
}

static long allocations_for(const char *head, const char *row, size_t count)
{
    rl_buffer_append_text(&fixture.out, head);
    rl_buffer_append_text(&fixture.out, nest(row, "", "", count));
    struct slice text = rl_slice_of(take_output());
    fixture.faulty.countdown = 1000000;
    assert_ok(count_rows(text));
    return 1000000 - atomic_exchange(&fixture.faulty.countdown, 0);
}

static void more_rows_take_no_more_allocations(void **state)
{
    (void)state;
    const char *cells = "\xc3\xa9,\"x\"\"y\"\n", *object = "{\"a\":[1,2]}\n";
    assert_int_equal(allocations_for("a,b\n", cells, 100), allocations_for("a,b\n", cells, 5000));
    assert_int_equal(allocations_for("", object, 100), allocations_for("", object, 5000));
}

static void find_shared(const char *pattern, size_t count, glob_t *files)
{
    const char *data = getenv("RELIVE_TEST_DATA");
    if (!data) {
        print_message("RELIVE_TEST_DATA is not set\n");
        skip();
    }
    rl_buffer_printf(&fixture.out, "%s/formats/%s", data, pattern);
    assert_int_equal(glob(take_output(), 0, NULL, files), 0);
    assert_int_equal(files->gl_pathc, count);
}

static struct slice content_of(const char *path)
{
    assert_true(read_whole_file(path, &fixture.out));
    return rl_slice_of(take_output());
}

/* What reading the array's items as rows must give. */
static const char *items_of(struct slice array)
{
    const struct json *value;
    assert_ok(rl_json_parse(array, RELIVE_MAX_NESTING, &fixture.arena, &value, &error));
    for (const struct json *item = value->first; item; item = item->next) {
        rl_json_write(&fixture.out, item);
        rl_buffer_append_u8(&fixture.out, ' ');
    }
    return take_output();
}

static void csv_spectrum_gives_its_expected_rows(void **state)
{
    (void)state;
    glob_t files, answers;
    find_shared("csv-spectrum/csvs/*.csv", 11, &files);
    find_shared("csv-spectrum/json/*.json", 11, &answers);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *expected = items_of(content_of(answers.gl_pathv[i]));
        assert_string_equal(read_bytes(content_of(files.gl_pathv[i]), NULL), expected);
    }
    globfree(&files);
    globfree(&answers);
}

static void every_valid_json_text_survives_as_a_value(void **state)
{
    (void)state;
    glob_t files;
    find_shared("JSONTestSuite/test_parsing/y_*.json", 95, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *value = (const char *)content_of(files.gl_pathv[i]).data;
        struct slice array = rl_slice_of(nest("[{\"v\":", value, "},{}]", 1));
        const char *expected = items_of(array);
        assert_string_equal(read_bytes(array, NULL), expected);
    }
    globfree(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_spelling_of_a_file_gives_the_same_rows),
        FIXTURE_TEST(only_a_title_is_dropped_above_the_header),
        FIXTURE_TEST(other_encodings_become_utf8),
        FIXTURE_TEST(every_column_gets_a_name_of_its_own),
        FIXTURE_TEST(reading_goes_on_after_a_bad_row),
        FIXTURE_TEST(a_row_past_the_limit_is_bad),
        FIXTURE_TEST(a_field_is_a_key_then_a_path_then_alike),
        FIXTURE_TEST(a_pipe_gives_each_row_once_it_is_whole),
        FIXTURE_TEST(a_second_pass_sees_what_the_first_saw),
        FIXTURE_TEST(line_ends_in_a_cell_are_kept_but_hash_alike),
        FIXTURE_TEST(no_memory_fails_cleanly),
        FIXTURE_TEST(more_rows_take_no_more_allocations),
        FIXTURE_TEST(csv_spectrum_gives_its_expected_rows),
        FIXTURE_TEST(every_valid_json_text_survives_as_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
