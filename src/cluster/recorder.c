/* A library to preload into an Open MPI 4 program. It records the order of each process's messages and the computing
 * between them, and rank 0 prints the recording at MPI_Finalize for `gridmoot cluster profile import`.
 *
 * It stands in front of Open MPI's point-to-point layer, where collective calls have become plain messages, which the
 * standard PMPI interface does not show. MPI_Pcontrol(0) pauses it, and MPI_Pcontrol(1) resumes it.
 */
#include "ompi_config.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"
#include "ompi/request/request.h"

/* Over all processes, so that the recording fits in a job's log. */
enum { MOST_STEPS = 1 << 20, RECEIVED = -1 };

typedef struct { long peer, bytes; double compute_s; } Step;
typedef struct { long sent, bytes, received; } Traffic;
typedef struct { char node[256]; long steps; double compute_s, blocked_s; int is_blind; } Summary;

static mca_pml_base_module_t pml;
static ompi_request_fns_t requests;
static ompi_request_free_fn_t free_receive;
static int size, depth, is_on;
static double marked_at, compute_s;
static Summary summary;
static Step *steps;
static Traffic *traffic;

/* Books the time since the last mark as computing or as waiting. */
static void mark(void) {
    double now = PMPI_Wtime(), passed = is_on ? now - marked_at : 0;
    marked_at = now;
    if (depth > 0) summary.blocked_s += passed;
    else summary.compute_s += passed, compute_s += passed;
}

#define BLOCKED(call) ({ mark(); depth++; int code = (call); mark(); depth--; code; })

static void note(ompi_communicator_t *comm, int rank, long bytes) {
    if (!is_on || rank < 0) return;
    long peer = ompi_comm_peer_lookup(comm, rank)->super.proc_name.vpid;
    if (peer >= size) return;
    if (bytes == RECEIVED) traffic[peer].received++;
    else traffic[peer].sent++, traffic[peer].bytes += bytes;
    if (summary.steps < MOST_STEPS / size) steps[summary.steps++] = (Step){peer, bytes, compute_s};
    compute_s = 0;
}

#define DATA size_t count, ompi_datatype_t *type
#define SEND const void *data, DATA, int to, int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm
#define RECEIVE void *data, DATA, int from, int tag, ompi_communicator_t *comm

static int on_send(SEND) {
    return BLOCKED((note(comm, to, count * type->super.size), pml.pml_send(data, count, type, to, tag, mode, comm)));
}

static int on_isend(SEND, MPI_Request *request) {
    return BLOCKED(
        (note(comm, to, count * type->super.size), pml.pml_isend(data, count, type, to, tag, mode, comm, request)));
}

static int received(int code, ompi_communicator_t *comm, const MPI_Status *status) {
    if (code == MPI_SUCCESS) note(comm, status->MPI_SOURCE, RECEIVED);
    return code;
}

static int on_recv(RECEIVE, MPI_Status *wanted) {
    MPI_Status own = {0}, *status = wanted ? wanted : &own;
    return received(BLOCKED(pml.pml_recv(data, count, type, from, tag, comm, status)), comm, status);
}

static int on_mrecv(void *data, DATA, MPI_Message *message, MPI_Status *wanted) {
    MPI_Status own = {0}, *status = wanted ? wanted : &own;
    ompi_communicator_t *comm = (*message)->comm;
    return received(BLOCKED(pml.pml_mrecv(data, count, type, message, status)), comm, status);
}

/* Every kind of wait frees its request, and only from then on does the program depend on the message. */
static int on_free(MPI_Request *request) {
    MPI_Request done = *request;
    done->req_free = free_receive;
    if (REQUEST_COMPLETE(done) && !done->req_status._cancelled)
        note(done->req_mpi_object.comm, done->req_status.MPI_SOURCE, RECEIVED);
    return free_receive(request);
}

static int watched(int code, MPI_Request *request) {
    if (code == MPI_SUCCESS) free_receive = (*request)->req_free, (*request)->req_free = on_free;
    return code;
}

static int on_irecv(RECEIVE, MPI_Request *request) {
    return watched(pml.pml_irecv(data, count, type, from, tag, comm, request), request);
}

static int on_imrecv(void *data, DATA, MPI_Message *message, MPI_Request *request) {
    return watched(pml.pml_imrecv(data, count, type, message, request), request);
}

/* A persistent request starts without passing here. */
static int on_isend_init(SEND, MPI_Request *request) {
    summary.is_blind = 1;
    return pml.pml_isend_init(data, count, type, to, tag, mode, comm, request);
}

static int on_probe(int from, int tag, ompi_communicator_t *comm, MPI_Status *status) {
    return BLOCKED(pml.pml_probe(from, tag, comm, status));
}

static int on_mprobe(int from, int tag, ompi_communicator_t *comm, MPI_Message *message, MPI_Status *status) {
    return BLOCKED(pml.pml_mprobe(from, tag, comm, message, status));
}

static int on_wait(MPI_Request *one, MPI_Status *status) { return BLOCKED(requests.req_wait(one, status)); }

static int on_wait_any(size_t count, MPI_Request *all, int *index, MPI_Status *status) {
    return BLOCKED(requests.req_wait_any(count, all, index, status));
}

static int on_wait_all(size_t count, MPI_Request *all, MPI_Status *statuses) {
    return BLOCKED(requests.req_wait_all(count, all, statuses));
}

static int on_wait_some(size_t count, MPI_Request *all, int *done, int *indices, MPI_Status *statuses) {
    return BLOCKED(requests.req_wait_some(count, all, done, indices, statuses));
}

static int begin(int code) {
    int threads;
    if (code != MPI_SUCCESS) return code;
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    PMPI_Query_thread(&threads);
    steps = calloc(MOST_STEPS / size + 1, sizeof *steps);
    traffic = calloc(size, sizeof *traffic);
    if (!steps || !traffic) return MPI_ERR_NO_MEM;
    const char *node = getenv("GRIDMOOT_NODE");
    snprintf(summary.node, sizeof summary.node, "%s", node && *node ? node : "-");
    pml = mca_pml, requests = ompi_request_functions;
    if ((summary.is_blind = threads == MPI_THREAD_MULTIPLE)) return code;

    mca_pml.pml_send = on_send, mca_pml.pml_isend = on_isend, mca_pml.pml_isend_init = on_isend_init;
    mca_pml.pml_recv = on_recv, mca_pml.pml_irecv = on_irecv, mca_pml.pml_probe = on_probe;
    mca_pml.pml_mrecv = on_mrecv, mca_pml.pml_imrecv = on_imrecv, mca_pml.pml_mprobe = on_mprobe;
    ompi_request_functions.req_wait = on_wait, ompi_request_functions.req_wait_any = on_wait_any;
    ompi_request_functions.req_wait_all = on_wait_all, ompi_request_functions.req_wait_some = on_wait_some;
    return MPI_Pcontrol(1);
}

static void print(int rank) {
    if (summary.is_blind) printf("gridmoot: blind %d\n", rank);
    printf("gridmoot: process %d %s %.9f %.9f\n", rank, summary.node, summary.compute_s, summary.blocked_s);
    for (int peer = 0; peer < size; peer++) {
        Traffic with = traffic[peer];
        if (with.sent || with.received)
            printf("gridmoot: peer %d %d %ld %ld %ld\n", rank, peer, with.sent, with.bytes, with.received);
    }
    for (Step *step = steps; step < steps + summary.steps; step++) {
        if (step->bytes == RECEIVED) printf("gridmoot: from %d %ld %.3g\n", rank, step->peer, step->compute_s);
        else printf("gridmoot: to %d %ld %.3g %ld\n", rank, step->peer, step->compute_s, step->bytes);
    }
}

/* Brings one part of another rank's recording to rank 0. */
static void pass(void *part, size_t bytes, int from, MPI_Comm comm) {
    if (ompi_comm_rank(comm) == from) PMPI_Ssend(part, bytes, MPI_BYTE, 0, 0, comm);
    else PMPI_Recv(part, bytes, MPI_BYTE, from, 0, comm, MPI_STATUS_IGNORE);
}

/* Only rank 0 prints, because mpirun may mix the lines of several. */
static void end(void) {
    MPI_Comm comm;
    MPI_Pcontrol(0);
    mca_pml = pml, ompi_request_functions = requests;
    PMPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int me = ompi_comm_rank(comm);
    if (me == 0) printf("\n");
    for (int rank = 0; rank < size; rank++) {
        if (rank > 0 && (me == 0 || me == rank)) {
            pass(&summary, sizeof summary, rank, comm);
            pass(traffic, size * sizeof *traffic, rank, comm);
            pass(steps, summary.steps * sizeof *steps, rank, comm);
        }
        if (me == 0) print(rank);
    }
    if (me == 0) printf("gridmoot: end %d\n", size), fflush(stdout);
    PMPI_Comm_free(&comm);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int PMPI_Init(int *argc, char ***argv) { return begin(REAL(PMPI_Init)(argc, argv)); }

int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return begin(REAL(PMPI_Init_thread)(argc, argv, required, provided));
}

int PMPI_Finalize(void) {
    if (steps) end();
    return REAL(PMPI_Finalize)();
}

int MPI_Pcontrol(const int level, ...) {
    mark();
    is_on = level != 0;
    return MPI_SUCCESS;
}

/* Fortran enters by the names above, and C by these. */
int MPI_Init(int *, char ***) __attribute__((alias("PMPI_Init")));
int MPI_Init_thread(int *, char ***, int, int *) __attribute__((alias("PMPI_Init_thread")));
int MPI_Finalize(void) __attribute__((alias("PMPI_Finalize")));
