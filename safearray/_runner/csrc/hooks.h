// Watches NumPy's calls where they enter C. NumPy runs each call itself, once. A cheap screen then
// looks for evidence of a fault, and only a call that has some is passed to Python to be explained.
//
//   entries.c    swaps NumPy's function pointers for ours
//   handlers.c   takes a call in each of C's conventions
//   calls.c      what happens before and after each call
//   sites.c      finds the calling line, and what is remembered about it
//   screens.c    the evidence for each style of call
//   scalars.c    the evidence for an operator on scalars
//   integers.c   the evidence for an integer that wraps around
//   values.c     scans of arrays
//   statements.c follows the user's statements, for what other code gives them
//   lines.c      gets the events of lines and returns from Python
//   snapshots.c  keeps the operands that a call is about to overwrite
//   redirects.c  sends a Python function's calls elsewhere, for CuPy
//   cupy_arrays.c  reads and makes CuPy's arrays
//   signals.c    reports when the process is told to stop
//   module.c     the functions that Python calls
//
// The build compiles them as one unit.
#ifndef SAFEARRAY_HOOKS_H
#define SAFEARRAY_HOOKS_H

#define PY_SSIZE_T_CLEAN
#define NO_IMPORT_UFUNC
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <Python.h>
#include <fenv.h>
#include <float.h>
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORIZED __attribute__((optimize("O3"), target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

// How a function's calls are screened.
typedef enum {
    ELEMENTWISE,  // a ufunc's own call
    FOLD,         // reduce, accumulate, reduceat and outer
    UPDATE_AT,    // ufunc.at
    FUNCTION,  // it calls other watched functions, its *steps*, and takes their evidence
    KERNEL,       // it computes in C, where the processor's flags may be out of sight
    CONVERSION,   // it casts its arguments to the dtype of its result
    ASSIGNMENT,   // it casts them to the dtype of the array that it writes to
    INDEXING,     // it can only meet a bad index
    RESIZING,     // it counts the references to its array, and is not screened
    SCALAR,       // an operator on scalars
} Style;

// What is known of a function. `host/table.py` gives each its traits.
enum {
    FAULTS_ON_REALS = 1 << 0,
    FAULTS_ON_COMPLEX = 1 << 1,
    FAULTS_ON_INTEGERS = 1 << 2,
    FLAGS_SHOW_REALS = 1 << 3,  // the processor's flags miss no fault in float32 or float64
    FLAGS_SHOW_COMPLEX = 1 << 4,
    IS_FOREIGN = 1 << 5,  // a ufunc that has no rule of ours, and may clear the flags
    IS_UNWATCHED = 1 << 6,
    SKIPS_NAN = 1 << 7,  // a NaN among its inputs does not excuse one in its result
    ADDS = 1 << 8,
    SUBTRACTS = 1 << 9,
    MULTIPLIES = 1 << 10,
    DIVIDES = 1 << 11,
    FLOORS = 1 << 12,  // floor division, with or without the remainder
    TAKES_REMAINDER = 1 << 13,
    NEGATES = 1 << 14,
    TAKES_MAGNITUDE = 1 << 15,
    SELECTS = 1 << 16,     // it may leave some of its values unwritten
    WARNS = 1 << 17,       // a kernel after which NumPy reads the flags
    SETS_FIELD = 1 << 18,  // its second argument is the dtype that it writes
    RAISES = 1 << 19,      // it raises to a power
};

// Evidence of a fault. The first three have NumPy's own values for the processor's flags.
enum {
    FLAG_DIVIDE = 1,
    FLAG_OVERFLOW = 2,
    FLAG_INVALID = 8,
    MAY_WRAP = 4,  // in the place of the flag for underflow, which we never read
    ANY_FLAG = FLAG_DIVIDE | FLAG_OVERFLOW | FLAG_INVALID,
    MADE_NAN = 1 << 4,  // or an integer from a float that is out of its range
    MADE_INF = 1 << 5,
    IN_DOUBT = 1 << 6,  // only the rules can tell, so an earlier verdict says nothing of this call
    BAD_INDEX = 1 << 7,
};

// Whose code a frame runs.
typedef enum { USER, LIBRARY, NUMPY, STANDARD, OURS } Role;

// A watched function.
typedef struct {
    Style style;
    unsigned traits;
    PyObject *tag;  // tells the explainer which function this is
} Subject;

// A real function of NumPy's, and our entry point that stands in its place.
typedef struct {
    void *real, *ours;
    void *handler;  // the handler, in a pool whose signature serves several kinds of call
    Subject subject;
    size_t offset;  // the slot's offset in `PyNumberMethods`
} Entry;

typedef struct Verdict Verdict;

// One statement of the user's.
typedef struct {
    uint64_t passes;
    uint32_t skip, eager_skip;  // passes to skip before a look, and before one if it has flags
    unsigned known_flags;       // those that its looks have met
    bool is_foreign;            // it has called a library
    bool is_retired;            // it needs no more looks
} Statement;

// One instruction that calls NumPy, or at which Python tells of a line or a return.
typedef struct {
    uint64_t calls;
    unsigned generation;  // `watch.generation` when the next three fields were set
    Verdict *verdicts;
    const void *library_code;  // the function that it last called, if that is a library's
    Py_ssize_t library_slot;
    uint32_t doubts;  // how often its integers may have wrapped
    uint32_t strays;  // how often it has met flags or specials that other code made
    bool has_wrapped, begins_statement;
    const Statement *ends;  // a statement whose end is seen at this instruction
} Site;

// What is remembered about a code object.
typedef struct {
    unsigned session;  // the session in which the role was found
    Role role;
    Py_ssize_t length;
    Site **sites;            // one for each unit of the bytecode, made at first use
    uint32_t *statement_at;  // for each unit, an index into `statements`
    Statement *statements;
    uint32_t last_statement;
    uint64_t sampled;  // the count of calls or passes when its variables were last sampled
    bool is_heard, has_lines_off;  // we have asked for its events, and have since disabled some
} Code;

typedef struct {
    PyFrameObject *frame;  // the innermost frame outside NumPy
    PyFrameObject *user;   // the innermost frame of the user's code, or NULL
    Site *site;            // the instruction of `frame`
    Site *user_site;       // the instruction of `user`, or else `site`
    bool is_library;       // an installed library stands between the user and the call
    bool is_direct;        // no Python function of NumPy's made the call
} Caller;

// The call that a thread is in. It is copied and never pointed to, since a greenlet moves stacks.
typedef struct {
    PyFrameObject *frame;
    bool is_open;     // no other code has called NumPy within it, so the flags are still its own
    bool is_in_loop;  // it, or a call around it, is C code that will read the flags itself
    bool has_computed;
    unsigned char raised, evidence, heard;  // its own flags, and what its steps have found
} Enclosure;

enum { MOST_KEPT = 4 };

// Copies of the operands that a call overwrites.
typedef struct {
    int count;
    PyObject *operands[MOST_KEPT];
    char *copies[MOST_KEPT];
    char *memory;
    PyObject *cells;  // for ufunc.at, the values that it is about to update
    bool is_spoiled;  // an operand is overwritten, and was not kept
} Snapshot;

typedef struct {
    const Subject *subject;
    unsigned traits;
    PyObject *self;  // NULL for a module's function or an operator
    PyObject *const *args;
    Py_ssize_t count;
    PyObject *names, *options;  // the keywords, as a vectorcall gives them or as a dict
    Caller caller;
    Enclosure *current, outer;  // the thread's enclosure, and its value before this call
    bool is_on_floats;          // it is a ufunc of NumPy's, on nothing but numbers and plain floats
    bool is_step, has_stale_flags, has_computed;
    Snapshot snapshot;
    bool is_bounded;  // it is on integers, and its exact results lie between these two:
    double lowest, highest;
    PyObject *bounded;  // if set, the array that it casts, whose range is found afterwards
} Call;

// The state of the hooks. Every object in it is NULL while nothing is watched.
typedef struct {
    PyObject *explain, *role_of, *note_library;
    PyObject *lookout;      // see `statements.c`
    PyObject *traits;       // by the ufunc or function
    PyObject *errstate;     // NumPy's context variable
    PyObject *is_our_step;  // a context variable that is true in a SafeArray's own calls
    uint64_t *counters;     // the first counts operations
    Py_ssize_t slots;
    unsigned session, generation;  // these count the calls of `start` and the changes of counters
    unsigned lost_flags;           // those that no statement has claimed, on any thread
    bool notes_wraparound;
    bool has_given_way;  // statements went unseen because another trace function was set
    bool is_detecting;   // the optional kinds are looked for too, so every call is explained
} Watch;

extern Watch watch;

// entries.c
int watch_method(PyObject *function, Subject subject);
int watch_slot(PyTypeObject *type, const char *name, Subject subject);
int watch_builtin(const char *module_name, const char *name, int convention, Entry *entry);
typedef PyObject *(*Binary)(const Entry *, PyObject *, PyObject *);
int watch_arithmetic(PyTypeObject *type, Binary handler);
int restore_entries(void);

// handlers.c
PyObject *call_fast(const Entry *entry, PyObject *self, PyObject *const *args, Py_ssize_t count,
                    PyObject *names);
PyObject *call_fast_positional(const Entry *entry, PyObject *self, PyObject *const *args,
                               Py_ssize_t count);
PyObject *call_with_keywords(const Entry *entry, PyObject *self, PyObject *args, PyObject *options);
PyObject *call_positional(const Entry *entry, PyObject *self, PyObject *args);
PyObject *operate_or_pass(const Entry *entry, PyObject *left, PyObject *right);
PyObject *raise_to_power(const Entry *entry, PyObject *base, PyObject *exponent, PyObject *modulus);
PyObject *operate_on_one(const Entry *entry, PyObject *operand);
PyObject *compare(const Entry *entry, PyObject *left, PyObject *right, int relation);
PyObject *get_item(const Entry *entry, PyObject *self, PyObject *key);
int set_item(const Entry *entry, PyObject *self, PyObject *key, PyObject *value);
int set_attribute(const Entry *entry, PyObject *self, PyObject *value, void *closure);

// calls.c
bool begin_call(Call *call);
PyObject *finish_call(Call *call, PyObject *result);
bool may_look_afterwards(void);
PyObject *look_afterwards(Call *call, PyObject *result);
void count_sound_call(void);
bool is_explaining(void);
PyObject *call_unwatched(PyObject *function, PyObject *args);
unsigned take_stray_flags(void);
PyObject *option_named(const Call *call, const char *name);
PyObject *next_argument(const Call *call, Py_ssize_t *cursor);

// sites.c
int prepare_sites(void);
bool find_caller(Caller *caller);
PyObject *calls_in(PyObject *module, PyObject *code);
int count_recurrence(const Call *call, unsigned key);
void remember_verdict(const Call *call, unsigned key, PyObject *meaning);
void set_error_aside(void);
Code *code_of(PyFrameObject *frame);
Site *site_of(PyFrameObject *frame, Code *code);
PyFrameObject *frame_before(PyFrameObject *frame);

// statements.c
int reach_line(PyFrameObject *frame, Code *code);
int leave_frame(PyFrameObject *frame, Code *code, PyObject *value);
int leave_library(PyFrameObject *frame, PyObject *value);
void open_statement(PyFrameObject *frame);
void set_flags_aside(void);
void open_after_missed(PyFrameObject *frame);
void open_before_gpu_work(PyFrameObject *frame);
void enter_foreign_code(PyFrameObject *user, PyFrameObject *entry);
void sample_at_milestone(PyFrameObject *frame, uint64_t count);
void note_stray_flags(const Call *call, unsigned flags);
void note_suspect(void);
int note_result(const Call *call, PyObject *result);
unsigned take_unclaimed_flags(void);
bool is_in_open_statement(void);
PyObject *forget_parent(PyObject *module, PyObject *unused);
bool awaits_cleaning(void);
PyObject *hold_statement(PyObject *module, PyObject *frame);
PyObject *follow_statements(PyObject *module, PyObject *args);
PyObject *passes_in(PyObject *module, PyObject *args);
PyObject *expect_cleaning(PyObject *module, PyObject *count);

// lines.c
bool can_hear_lines(void);
bool hear_all_lines(PyFrameObject *frame, Code *code);
void hear_return_of(PyFrameObject *entry);
void wake_at_new_site(PyFrameObject *frame);
bool is_held_by_tracing(PyObject *array);
void linger_in(PyThreadState *state);
void linger_everywhere(void);
PyObject *linger(PyObject *module, PyObject *unused);
void stop_hearing_lines(void);
PyObject *hear_lines(PyObject *module, PyObject *args);
PyObject *note_gpu_call(PyObject *module, PyObject *unused);
PyObject *on_start(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *on_line(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *on_return(PyObject *module, PyObject *const *args, Py_ssize_t count);

// threads.c
int watch_threads(void);
PyObject *ask_live_threads(PyObject *module, PyObject *unused);
PyObject *lost_flags(PyObject *module, PyObject *unused);

// integers.c
bool bound_integers(Call *call);
bool may_wrap_in(const Call *call, PyArrayObject *target);
bool may_have_wrapped(Call *call, PyObject *result);

// screens.c
unsigned screen(Call *call, PyObject *result, const Enclosure *found);
bool warns_of_flags(const Call *call, PyObject *result);
bool cast_may_fault(PyObject *source, const PyArray_Descr *target);
PyArrayObject *target_of(const Call *call);
const PyArray_Descr *dtype_written(const Call *call);
const PyArray_Descr *dtype_produced(const Call *call, PyObject *result);
bool has_only_floats(const Call *call);
bool has_override(const Call *call);
bool has_callback(const Call *call);

// scalars.c
int scalar_type_number(PyObject *value);
bool is_number(PyObject *value);
bool stays_scalar(PyObject *left, PyObject *right);
bool read_integer(PyObject *value, __int128 *whole);
bool read_real(PyObject *value, double *real);
bool has_oversize_number(const Call *call);
unsigned scalar_specials(PyObject *value);
unsigned screen_scalars(const Call *call, PyObject *result);

// values.c
enum { HAS_NAN = MADE_NAN, HAS_INF = MADE_INF, IS_UNKNOWN = IN_DOUBT };
unsigned made_of(unsigned found, unsigned given);
bool is_moderate(PyObject *value);
typedef bool (*LineVisitor)(const char *data, npy_intp count, npy_intp stride, void *context);
int inner_axis(PyArrayObject *array);
bool every_line(PyArrayObject *array, LineVisitor visit, void *context);
bool is_inexact(const PyArray_Descr *dtype);
bool is_within(PyArrayObject *array, double low, double high);
unsigned specials_in(PyObject *value, npy_intp *size);
PyObject *specials_of(PyObject *module, PyObject *value);
PyObject *peak_of(PyObject *module, PyObject *value);
unsigned made_elementwise(PyArrayObject *result, unsigned present, PyObject *const *operands,
                          int count);
unsigned screen_to_narrow(PyObject *source, int target);
unsigned screen_to_integer(PyObject *source, const PyArray_Descr *target, bool *has_floats);

// snapshots.c
void take_snapshot(Call *call);
PyObject *view_as_it_was(const Call *call, PyObject *operand);
PyObject *as_it_was(const Call *call, PyObject *operand);
void drop_snapshot(Snapshot *snapshot);
void free_scratch(void);

// cupy_arrays.c
enum { NUMBERS_VARY = 1, WRITES_LAST = 2 };  // the lowest bits of a signature's tag
PyObject *learn_cupy(PyObject *module, PyObject *args);
PyObject *new_cupy_array(PyObject *module, PyObject *const *args, Py_ssize_t count,
                         PyObject *names);
PyObject *header_of(PyObject *module, PyObject *value);
PyObject *array_from(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *part_of(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *signature_of(PyObject *module, PyObject *const *args, Py_ssize_t count);

// redirects.c
PyObject *redirect(PyObject *module, PyObject *args);
PyObject *set_mutable(PyObject *module, PyObject *args);

// signals.c
PyObject *report_on_sigterm(PyObject *module, PyObject *args);
PyObject *leave_sigterm(PyObject *module, PyObject *unused);

#pragma GCC visibility pop

static inline unsigned flags_among(int raised) {
    return (raised & FE_DIVBYZERO ? FLAG_DIVIDE : 0) | (raised & FE_OVERFLOW ? FLAG_OVERFLOW : 0) |
           (raised & FE_INVALID ? FLAG_INVALID : 0);
}

static inline unsigned raised_flags(void) {
#ifdef __x86_64__  // as `fetestexcept` does, in half the time
    unsigned short x87;
    __asm__ volatile("fnstsw %0" : "=a"(x87));
    int raised = (x87 | __builtin_ia32_stmxcsr()) & (FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID);
#else
    int raised = fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID);
#endif
    return raised ? flags_among(raised) : 0;
}

// Work that is too slow to do every time is done at these counts.
static inline bool is_power_of_two(uint64_t count) { return !(count & (count - 1)); }

static inline PyArrayObject *as_array(PyObject *value) {
    return value && PyArray_Check(value) ? (PyArrayObject *)value : NULL;
}

#endif
