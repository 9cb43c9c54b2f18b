// Follows the statements of the user's code, and calls `origins.lookout.Lookout` at those that are
// worth a look: in their first passes, now and then after that, and whenever there is evidence.
#include "hooks.h"

enum { MOST_OPEN = 64, FIRST_VALUES = 8, FEW_RETURNED = 4096 };
enum { EAGER_SHARE = 8 };  // how much more often a statement is looked at if it raises flags

// A statement that has begun, and whose end we are waiting for.
typedef struct {
    const PyFrameObject *frame;  // only compared, since an exception may have ended it unseen
    const Code *code;
    uint32_t index;
    uint64_t suspects;             // `lines.suspects` when it began
    unsigned flags, recent_flags;  // raised outside NumPy, and those since a library last returned
    uint32_t values, flagged_values;  // counts, since a one-line loop may give any number of values
    bool is_due, has_held, has_recent_held;
    bool is_late, is_on_gpu;  // we missed its beginning, and have since told the GPU's looks of it
} Opening;

static _Thread_local struct {
    Opening openings[MOST_OPEN];
    int count;
    unsigned session;
    unsigned unclaimed;  // flags that were raised while no statement was open
    uint64_t suspects;  // how many faults and specials have been explained
    int following, cleaning;  // how many more statements, and calls, Python wants to see
} lines;

// Calls a method of the lookout. The program's flags stay as they are, and its calls go unwatched.
static PyObject *ask_lookout(const char *method, const char *format, ...) {
    if (!watch.lookout) return Py_NewRef(Py_None);
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = args ? PyObject_GetAttrString(watch.lookout, method) : NULL;
    PyObject *answer = function ? call_unwatched(function, args) : NULL;
    Py_XDECREF(function), Py_XDECREF(args);
    if (!answer && PyErr_ExceptionMatches(PyExc_RecursionError))
        return PyErr_Clear(), Py_NewRef(Py_None);
    return answer;
}

// Drops the lookout's answer, or sets its error aside, for a caller that cannot raise.
static void tell_or_set_aside(PyObject *answer) {
    if (answer) Py_DECREF(answer);
    else set_error_aside();
}

static bool has_statements(PyFrameObject *frame, Code *code) {
    if (code->statements) return true;
    PyObject *places = ask_lookout("index_statements", "(O)", frame);
    if (!places) return set_error_aside(), false;
    size_t size = code->length * sizeof *code->statement_at;
    if (!code->statements && PyBytes_Check(places) && (size_t)PyBytes_GET_SIZE(places) == size) {
        uint32_t last = 0, *at = malloc(size);
        if (at) memcpy(at, PyBytes_AS_STRING(places), size);
        for (Py_ssize_t i = 0; at && i < code->length; i++) last = at[i] > last ? at[i] : last;
        code->statements = at ? calloc(last + 1, sizeof *code->statements) : NULL;
        if (code->statements) code->statement_at = at, code->last_statement = last;
        else free(at);
    }
    Py_DECREF(places);
    return code->statements != NULL;
}

// The index of the frame's running statement, or 0 for an instruction that has no line.
static uint32_t index_here(PyFrameObject *frame, const Code *code) {
    int offset = PyFrame_GetLasti(frame);
    return offset < 0 || offset / 2 >= code->length ? 0 : code->statement_at[offset / 2];
}

// Finds a frame's open statement. Later ones belong to frames that have ended, and may be dropped.
static Opening *opening_of(const PyFrameObject *frame, const Code *code, bool drops_later) {
    if (lines.session != watch.session)
        lines.session = watch.session, lines.count = lines.following = lines.unclaimed = 0;
    for (int i = lines.count - 1; i >= 0; i--) {
        Opening *opening = &lines.openings[i];
        if (opening->frame != frame || opening->code != code) continue;
        for (; drops_later && lines.count > i + 1; lines.count--)
            opening->flags |= lines.openings[lines.count - 1].flags;
        return opening;
    }
    return NULL;
}

static Opening *push_opening(PyFrameObject *frame, Code *code, uint32_t index, bool is_due) {
    if (lines.count == MOST_OPEN)
        memmove(lines.openings, lines.openings + 1, --lines.count * sizeof(Opening));
    Opening *opening = &lines.openings[lines.count++];
    *opening = (Opening){frame, code, index, lines.suspects, .is_due = is_due};
    return opening;
}

static void claim_flags(Opening *opening, unsigned flags) {
    if (!opening) lines.unclaimed |= flags, watch.lost_flags |= flags;
    if (!opening && lines.count) opening = &lines.openings[lines.count - 1];
    if (opening) opening->flags |= flags, opening->recent_flags |= flags;
}

// Samples the variables at counts 2, 4, 8 and 16, and from 32 on four times for each doubling.
void sample_at_milestone(PyFrameObject *frame, uint64_t count) {
    uint64_t top = (uint64_t)1 << (63 - __builtin_clzll(count | 1));
    if (count & ((count < 32 ? top : top / 4) - 1) || count < 2 || !watch.lookout) return;
    Code *code = code_of(frame);
    if (!code || code->role != USER || code->sampled >= count) return;
    code->sampled = count;
    tell_or_set_aside(ask_lookout("sample", "(OK)", frame, (unsigned long long)count));
}

static void count_pass(PyFrameObject *frame, Statement *statement) {
    if (!statement->passes++) linger_everywhere();
    sample_at_milestone(frame, statement->passes);
}

static int begin_statement(PyFrameObject *frame, Code *code, uint32_t index) {
    Statement *statement = &code->statements[index];
    if (statement->is_retired && !lines.following) return 0;
    // The line after it may have been switched off already.
    if (!statement->passes || statement->is_retired) hear_all_lines(frame, code);
    count_pass(frame, statement);
    bool is_due = !statement->skip || lines.following;
    statement->skip -= statement->skip > 0, statement->eager_skip -= statement->eager_skip > 0;
    PyObject *answer = is_due ? ask_lookout("begin", "(OI)", frame, index) : Py_NewRef(Py_None);
    if (!answer) return -1;
    Py_DECREF(answer);
    push_opening(frame, code, index, is_due);
    return 0;
}

static bool is_eager(const Opening *opening, unsigned flags) {
    const Statement *statement = &opening->code->statements[opening->index];
    return flags & ~statement->known_flags || (flags && !statement->eager_skip);
}

// Whether to look at a value in the middle of a statement. Its end sees all the flags again.
static bool is_worth_a_look(Opening *opening) {
    if (opening->has_recent_held) return true;
    bool has_flags = is_eager(opening, opening->recent_flags);
    if (!has_flags && !opening->is_due) return false;
    uint32_t count = ++opening->values;
    if (count <= FIRST_VALUES || is_power_of_two(count)) return true;
    if (has_flags && ++opening->flagged_values <= FIRST_VALUES) return true;
    return opening->recent_flags = 0, false;
}

// Takes the answer of a look, which says whether it has explained a NaN or an Inf.
static int count_explained(PyObject *answer) {
    if (!answer) return -1;
    lines.suspects += answer == Py_True;
    Py_DECREF(answer);
    return 0;
}

// Ends the last open statement. `value` is what the frame returns or yields, or NULL.
static int end_statement(PyFrameObject *frame, Code *code, PyObject *value) {
    Opening opening = lines.openings[--lines.count];
    Statement *statement = &code->statements[opening.index];
    if (!opening.is_due && !opening.has_held && !is_eager(&opening, opening.flags)) return 0;
    lines.following -= lines.following > 0;
    statement->known_flags |= opening.flags;
    PyObject *answer = ask_lookout("end", "(OIIiiiO)", frame, opening.index, opening.flags,
                                   lines.suspects != opening.suspects, statement->is_foreign,
                                   opening.is_late, value ? value : Py_None);
    int is_explained;
    long skip;
    if (!answer) return -1;
    if (answer != Py_None && PyArg_ParseTuple(answer, "pl", &is_explained, &skip)) {
        lines.suspects += is_explained, statement->is_retired = skip < 0;
        if (opening.is_due) statement->skip = skip < 0 ? 0 : skip;
        statement->eager_skip = skip < 0 || !opening.flags ? 0 : skip / EAGER_SHARE;
    }
    Py_DECREF(answer);
    return PyErr_Occurred() ? -1 : 0;
}

// Handles a line event in the user's code. Returns 1 if the event is still needed, 0 if it can be
// disabled, or -1 on an error.
int reach_line(PyFrameObject *frame, Code *code) {
    uint32_t index = has_statements(frame, code) ? index_here(frame, code) : 0;
    if (!index) return 0;
    Opening *opening = opening_of(frame, code, true);
    Site *site = site_of(frame, code);
    if (opening && opening->index == index) return site->begins_statement;
    claim_flags(opening, take_stray_flags());
    if (opening) {
        const Statement *ended = &code->statements[opening->index];
        if (end_statement(frame, code, NULL) < 0) return -1;
        if (!site->ends || site->ends->is_retired) site->ends = ended;
    }
    int unit = PyFrame_GetLasti(frame) / 2;
    site->begins_statement |= opening || !unit || code->statement_at[unit - 1] != index;
    if (!watch.lookout || begin_statement(frame, code, index) < 0) return watch.lookout ? -1 : 0;
    return !code->statements[index].is_retired || lines.following ||
           (site->ends && !site->ends->is_retired);
}

// Handles a return or a yield in the user's code. Returns the same as `reach_line`.
int leave_frame(PyFrameObject *frame, Code *code, PyObject *value) {
    Opening *opening = opening_of(frame, code, true);
    Site *site = site_of(frame, code);
    if (opening) {
        claim_flags(opening, take_stray_flags());
        if (!site->ends || site->ends->is_retired) site->ends = &code->statements[opening->index];
        if (end_statement(frame, code, value) < 0) return -1;
    }
    return lines.following || (site->ends && !site->ends->is_retired);
}

// Returns the opening of a user's running statement, and makes one if we missed its beginning.
static Opening *open_late(PyFrameObject *frame, bool is_due) {
    Code *code = frame && watch.lookout ? code_of(frame) : NULL;
    if (!code || code->role != USER || !has_statements(frame, code)) return NULL;
    uint32_t index = index_here(frame, code);
    Opening *opening = opening_of(frame, code, false);
    if (opening && opening->index == index) return opening->is_due |= is_due, opening;
    if (!index || !hear_all_lines(frame, code)) return NULL;
    if (opening) lines.count = opening - lines.openings;
    Statement *statement = &code->statements[index];
    is_due |= !statement->skip && !statement->is_retired;
    statement->skip -= statement->skip > 0;
    count_pass(frame, statement);
    opening = push_opening(frame, code, index, is_due);
    opening->is_late = true;
    return opening;
}

void open_statement(PyFrameObject *frame) { open_late(frame, false); }

// Keeps the flags of statements that we missed from being taken for a library's.
void set_flags_aside(void) {
    opening_of(NULL, NULL, false);  // a thread's first call of this clears its state
    claim_flags(NULL, take_stray_flags());
}

// Opens a statement after others that we missed.
void open_after_missed(PyFrameObject *frame) {
    Code *code = frame && watch.lookout ? code_of(frame) : NULL;
    if (code && code->role == USER) set_flags_aside(), open_statement(frame);
}

// Opens a running statement that has given the GPU no work yet. A GPU's fault is excused only by a
// look that began before it.
void open_before_gpu_work(PyFrameObject *frame) {
    Opening *opening = open_late(frame, false);
    if (!opening || !opening->is_late || opening->is_on_gpu || !opening->is_due) return;
    opening->is_on_gpu = true;
    tell_or_set_aside(ask_lookout("begin_on_gpu", "(OI)", frame, opening->index));
}

// The user's frame has called a library, whose frame is `entry`.
void enter_foreign_code(PyFrameObject *user, PyFrameObject *entry) {
    Opening *opening = open_late(user, false);
    if (!opening) return;
    Statement *statement = &opening->code->statements[opening->index];
    if (!statement->is_foreign) statement->is_retired = false, opening->is_due = true;
    statement->is_foreign = true;
    hear_return_of(entry);
}

static int look_at_value(PyFrameObject *user, Opening *opening, PyObject *value, PyObject *giver) {
    unsigned flags = opening->recent_flags;
    opening->recent_flags = 0, opening->has_recent_held = false;
    return count_explained(ask_lookout("came_back", "(OIIIiOO)", user, opening->index, flags,
                                       opening->flags, lines.suspects != opening->suspects, value,
                                       giver));
}

// So small a value is scanned at every return, which costs little beside a library's call.
static bool is_small_and_special(PyObject *value) {
    PyArrayObject *array = as_array(value);
    if (array ? PyArray_SIZE(array) > FEW_RETURNED : !is_number(value)) return false;
    return specials_in(value, &(npy_intp){0}) & (HAS_NAN | HAS_INF);
}

// A library's frame returns to its caller, which may be the user's.
int leave_library(PyFrameObject *frame, PyObject *value) {
    PyFrameObject *user = frame_before(frame);
    Code *code = user ? code_of(user) : NULL;
    Opening *opening = code && code->role == USER ? opening_of(user, code, true) : NULL;
    if (!opening) return 0;
    claim_flags(opening, take_stray_flags());
    if (lines.cleaning && count_explained(ask_lookout("cleaned", "(OOO)", user, value, frame)) < 0)
        return -1;
    opening = opening_of(user, code, false);
    if (!opening) return 0;
    bool is_special = is_small_and_special(value) && is_power_of_two(++site_of(user, code)->strays);
    if (!is_worth_a_look(opening) && !is_special) return 0;
    return look_at_value(user, opening, value, (PyObject *)frame);
}

static PyObject *operands_of(const Call *call) {
    PyObject *operands = PyList_New(0), *value = as_array(call->self) ? call->self : NULL;
    for (Py_ssize_t cursor = 0; operands && (value || (value = next_argument(call, &cursor)));) {
        if (PyList_Append(operands, value) < 0) Py_CLEAR(operands);
        value = NULL;
    }
    return operands;
}

// Code that we cannot see into has raised flags since NumPy was last called. Its result may be an
// operand of this call, and never be in a variable.
void note_stray_flags(const Call *call, unsigned flags) {
    PyFrameObject *user = call->caller.user;
    Code *code = user && watch.lookout ? code_of(user) : NULL;
    if (!user && flags & FLAG_OVERFLOW) tell_or_set_aside(ask_lookout("overflowed_in_task", "()"));
    if (!code) return;
    Opening *opening = opening_of(user, code, false);
    if (opening && opening->index != index_here(user, code)) opening = NULL;
    claim_flags(opening, flags);
    if (call->caller.is_library) return;
    if (opening && is_worth_a_look(opening)) {
        PyObject *operands = operands_of(call);
        if (!operands || look_at_value(user, opening, operands, Py_None) < 0) set_error_aside();
        Py_XDECREF(operands);
    } else if (!opening && is_power_of_two(++call->caller.site->strays)) {
        tell_or_set_aside(ask_lookout("sweep", "(OI)", user, take_unclaimed_flags()));
    }
}

unsigned take_unclaimed_flags(void) {
    unsigned flags = lines.unclaimed | take_stray_flags();
    return lines.unclaimed = 0, flags;
}

// Whether the user's innermost frame runs a statement whose end will claim this thread's flags.
bool is_in_open_statement(void) {
    Code *code;
    for (PyFrameObject *frame = PyEval_GetFrame(); frame; frame = frame_before(frame))
        if ((code = code_of(frame)) && code->role == USER) return opening_of(frame, code, false);
    return false;
}

PyObject *forget_parent(PyObject *module, PyObject *unused) {
    take_unclaimed_flags();
    lines.count = watch.lost_flags = 0;
    Py_RETURN_NONE;
}

// Follows up a user's call of NumPy that showed no fault. Returns -1 if the lookout has raised.
int note_result(const Call *call, PyObject *result) {
    PyFrameObject *user = call->caller.user;
    Style style = call->subject->style;
    if (!user || style == SCALAR || style == ELEMENTWISE || !watch.lookout) return 0;
    if ((style == FUNCTION || style == ASSIGNMENT) && awaits_cleaning()) {
        lines.cleaning--;
        if (count_explained(ask_lookout("cleaned", "(OON)", user, result, operands_of(call))) < 0)
            return -1;
    }
    // A sum or a mean shows at no cost what a whole array holds.
    bool is_total =
        style != ASSIGNMENT && !PyArray_CheckExact(result) && scalar_type_number(result) >= 0;
    if (!is_total || !scalar_specials(result) || !is_power_of_two(++call->caller.site->strays))
        return 0;
    Opening *opening = open_late(user, false);
    return opening ? look_at_value(user, opening, result, Py_None) : 0;
}

// The user's own operation has faulted, which explains what the open statements give.
void note_suspect(void) { lines.suspects++; }

static bool has_ever_awaited;  // quicker to read than the thread-local `lines.cleaning`

bool awaits_cleaning(void) { return has_ever_awaited && lines.cleaning; }

PyObject *hold_statement(PyObject *module, PyObject *frame) {
    if (!PyFrame_Check(frame)) Py_RETURN_FALSE;
    Opening *opening = open_late((PyFrameObject *)frame, false);
    if (opening) opening->has_held = opening->has_recent_held = true;
    return PyBool_FromLong(opening && can_hear_lines());
}

PyObject *follow_statements(PyObject *module, PyObject *args) {
    PyFrameObject *frame;
    int count;
    if (!PyArg_ParseTuple(args, "O!i", &PyFrame_Type, &frame, &count)) return NULL;
    open_late(frame, true);
    lines.following = count;
    for (Code *code; frame; frame = frame_before(frame))
        if ((code = code_of(frame)) && code->role == USER) hear_all_lines(frame, code);
    Py_RETURN_NONE;
}

PyObject *passes_in(PyObject *module, PyObject *args) {
    PyFrameObject *frame;
    unsigned index;
    if (!PyArg_ParseTuple(args, "O!I", &PyFrame_Type, &frame, &index)) return NULL;
    Code *code = code_of(frame);
    bool is_known = code && code->statements && index <= code->last_statement;
    return PyLong_FromUnsignedLongLong(is_known ? code->statements[index].passes : 0);
}

PyObject *expect_cleaning(PyObject *module, PyObject *count) {
    lines.cleaning = PyLong_AsLong(count), has_ever_awaited = true;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
