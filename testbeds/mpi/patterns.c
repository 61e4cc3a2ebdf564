/* Common shapes of MPI program, for testing co-allocation and measuring mappings.
 *
 *   patterns halo STEPS     heat flows round a ring; neighbours swap edge cells by blocking sends
 *   patterns farm STEPS     rank 0 hands a task to each worker in turn, and waits for its result
 *   patterns reduce STEPS   each step ends in a global sum, as in an iterative solver
 *   patterns token STEPS    one message goes round a ring, and each rank works while it holds it
 *   patterns shuffle STEPS  a broadcast from each rank in turn, then all send a block to all, as in a parallel FFT
 *   patterns swap STEPS     neighbours on a ring swap 96 KiB by non-blocking calls
 *
 * Rank 0 prints one line of JSON: each rank's host, the result, and the times of the slowest rank.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 4096 };

static int rank, size;
static double cells[CELLS + 2], compute_s;

/* Under mpi_yield_when_idle a waiting rank calls this. The testbed's nodes share a few cores, and a rank that only
 * yields loses its core for milliseconds to whatever else runs there. One that sleeps is woken promptly. */
int sched_yield(void) { return usleep(100); }

static double relax(void) {
    double began = MPI_Wtime(), left = cells[0], sum = 0;
    for (int i = 1; i <= CELLS; i++) {
        double old = cells[i];
        cells[i] += 0.25 * (left - 2 * old + cells[i + 1]);
        sum += cells[i];
        left = old;
    }
    compute_s += MPI_Wtime() - began;
    return sum;
}

static void send_to(int peer, double value) { MPI_Send(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD); }

static double receive_from(int peer) {
    double value;
    MPI_Recv(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

/* Even ranks speak first, so the number of ranks must be even. */
static void halo(void) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (rank % 2 == 0) {
        send_to(right, cells[CELLS]);
        cells[CELLS + 1] = receive_from(right);
        send_to(left, cells[1]);
        cells[0] = receive_from(left);
    } else {
        cells[0] = receive_from(left);
        send_to(left, cells[1]);
        cells[CELLS + 1] = receive_from(right);
        send_to(right, cells[CELLS]);
    }
    relax();
}

static void farm(void) {
    if (rank > 0) {
        cells[0] = receive_from(0);
        send_to(0, relax());
    }
    for (int worker = 1; rank == 0 && worker < size; worker++) {
        send_to(worker, cells[1]);
        cells[1] = receive_from(worker) / CELLS;
    }
}

static void reduce(void) {
    double sum = relax();
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    cells[0] = sum / CELLS / size;
}

static void token(void) {
    if (rank > 0) cells[0] = receive_from(rank - 1);
    send_to((rank + 1) % size, relax() / CELLS);
    if (rank == 0) cells[0] = receive_from(size - 1);
}

static void shuffle(void) {
    static int turn;
    MPI_Bcast(cells, 1, MPI_DOUBLE, turn++ % size, MPI_COMM_WORLD);
    static double blocks[CELLS];
    MPI_Alltoall(cells + 1, 128, MPI_DOUBLE, blocks, 128, MPI_DOUBLE, MPI_COMM_WORLD);
    cells[CELLS + 1] = blocks[0];
    relax();
}

static void swap(void) {
    enum { FACE = 3 * CELLS };
    static double mine[FACE], theirs[2][FACE];
    MPI_Request requests[4];
    for (int side = 0; side < 2; side++) {
        int peer = (rank + (side ? 1 : size - 1)) % size;
        MPI_Irecv(theirs[side], FACE, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(mine, FACE, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    mine[0] = relax() / CELLS;
    cells[0] = theirs[0][0], cells[CELLS + 1] = theirs[1][0];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Pcontrol(0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *name = argc == 3 ? argv[1] : "";
    void (*step)(void) = NULL;
    if (!strcmp(name, "halo") && size % 2 == 0) step = halo;
    if (!strcmp(name, "farm")) step = farm;
    if (!strcmp(name, "reduce")) step = reduce;
    if (!strcmp(name, "token") && size > 1) step = token;
    if (!strcmp(name, "shuffle") && size <= CELLS / 128) step = shuffle;
    if (!strcmp(name, "swap")) step = swap;
    if (!step) {
        fprintf(stderr, "usage: patterns PATTERN STEPS   (halo needs an even number of ranks, and shuffle at most 32)\n");
        return MPI_Abort(MPI_COMM_WORLD, 2);
    }
    for (int i = 0; i < CELLS + 2; i++) cells[i] = rank;

    /* The first step opens the connections, and is neither timed nor recorded. */
    step();
    MPI_Barrier(MPI_COMM_WORLD);
    compute_s = 0;
    double began = MPI_Wtime();
    MPI_Pcontrol(1);
    for (int left = atoi(argv[2]); left > 0; left--) step();
    MPI_Pcontrol(0);
    double mine[2] = {MPI_Wtime() - began, compute_s}, most[2], heat = relax() / CELLS, total;

    char host[MPI_MAX_PROCESSOR_NAME], (*hosts)[MPI_MAX_PROCESSOR_NAME] = calloc(size, sizeof host);
    int length;
    MPI_Get_processor_name(host, &length);
    MPI_Gather(host, sizeof host, MPI_CHAR, hosts, sizeof host, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Reduce(mine, most, 2, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    MPI_Reduce(&heat, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("{\"hosts\": [");
        for (int i = 0; i < size; i++) printf("%s\"%s\"", i ? ", " : "", hosts[i]);
        printf("], \"heat\": %.2f, \"elapsed_s\": %.4f, \"compute_s\": %.4f}\n", total, most[0], most[1]);
        fflush(stdout);
    }
    free(hosts);
    return MPI_Finalize();
}
