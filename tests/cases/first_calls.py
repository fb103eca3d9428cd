"""A program to record without hooks. Each argument names a scene, which prints what a tracer could
have changed."""

ACTOR = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tracesym-recorder.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define STEP(name) APART int step_##name(int n) { return n * 3 + __COUNTER__; }
#define TEN(f, p) f(p##0) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7) f(p##8) f(p##9)
#define MANY(f) TEN(f, 1) TEN(f, 2) TEN(f, 3) TEN(f, 4) TEN(f, 5)
#define ENTRY(name) step_##name,

STEP(a) STEP(b) STEP(c) STEP(child) STEP(handler) STEP(never) MANY(STEP)
static int (*const steps[])(int) = { MANY(ENTRY) };
static char *self;

/* The cold part is entered in its middle. The table is data among the code. */
int split(int n);
extern const unsigned char table[4];
__asm__(".text; .type split, @function; split: test %edi, %edi; jnz 1f; xor %eax, %eax; ret;"
    ".size split, . - split;"
    ".type split.cold, @function; split.cold: mov $1, %eax; ret; 1: mov $0x1234, %eax; ret;"
    ".size split.cold, . - split.cold;"
    "table: .byte 1, 2, 3, 4; .size table, 4;"
    ".type own_trap, @function; own_trap: int3; ret; .size own_trap, 2");
void own_trap(void);

static int status_of(pid_t pid)
{
    int status = -1;
    waitpid(pid, &status, 0);
    return status;
}

static void a(void) { printf("%d\n", step_a(1)); }
static void b(void) { printf("%d\n", step_b(1)); }
static void hot(void) { printf("%d\n", split(0)); }
static void cold(void) { printf("%d\n", split(1)); }
static void stop(void) { tracesym_stop_recording(); }
static void fail(void) { exit(7); }
static void crash(void) { *(volatile int *)8 = step_c(1); }
static void pause_here(void) { printf("%d\n", getpid()); getchar(); }
static void reexec(void) { execl(self, self, "b", NULL); }

/* The child plays the rest, once it is continued. */
static void suspend(void)
{
    int status;
    pid_t pid = fork();
    if (!pid) {
        raise(SIGSTOP);
        return;
    }
    waitpid(pid, &status, WUNTRACED);
    printf("%d\n", WIFSTOPPED(status) ? pid : 0);
    exit(status_of(pid) != 0);
}

static pthread_barrier_t barrier;

static void *race(void *unused)
{
    long sum = 0;
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
        sum += steps[i](i) + split(i == 25);
    return (void *)sum;
}

static void threads(void)
{
    pthread_t all[8];
    pthread_barrier_init(&barrier, NULL, 8);
    for (int i = 0; i < 8; i++)
        pthread_create(&all[i], NULL, race, NULL);
    for (int i = 0; i < 8; i++) {
        void *sum;
        pthread_join(all[i], &sum);
        printf("%ld\n", (long)sum);
    }
}

static void *exec_in_thread(void *unused) { reexec(); return NULL; }
static pthread_t other;
static void thread_exec(void) { pthread_create(&other, NULL, exec_in_thread, NULL); pause(); }
static void *outlive(void *first) { pthread_join((pthread_t)first, NULL); b(); exit(0); }

static void first_ends(void)
{
    pthread_create(&other, NULL, outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

static void forks(void)
{
    pid_t pid = fork();
    if (!pid)
        _exit(step_child(1));
    printf("%d\n", status_of(pid));
    printf("%d\n", step_child(2));
}

static void vforks(void)
{
    pid_t pid = vfork();
    if (!pid)
        _exit(step_child(1));
    printf("%d\n", status_of(pid));
}

static void spawns(void)
{
    pid_t pid;
    posix_spawn(&pid, self, NULL, NULL, (char *[]){ self, "b", NULL }, environ);
    printf("%d\n", status_of(pid));
}

static void plugins(void)
{
    for (int i = 0; i < 3; i++) {
        void *library = dlopen(i == 1 ? "./libtwo.so" : "./libone.so", RTLD_NOW);
        printf("%d\n", ((int (*)(int))dlsym(library, "entry"))(i));
        dlclose(library);
    }
}

static volatile int handled;
static void on_signal(int number) { handled += step_handler(number); }

static void show(int number)
{
    struct sigaction action;
    sigset_t mask;
    sigaction(number, NULL, &action);
    sigprocmask(0, NULL, &mask);
    printf("%d %d %d %d\n", action.sa_handler == on_signal, action.sa_handler == SIG_IGN,
           sigismember(&mask, number), handled);
}

static void mask_all(int how)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(how, &all, NULL);
}

static void traps(void)
{
    signal(SIGTRAP, on_signal);
    own_trap(); /* The handler's first calls come while SIGTRAP is blocked. */
    show(SIGTRAP);
    own_trap();
    raise(SIGTRAP);
    show(SIGTRAP);
    mask_all(SIG_BLOCK);
    step_a(1);
    show(SIGTRAP);
    raise(SIGTRAP);
    step_b(1);
    show(SIGTRAP);
    mask_all(SIG_UNBLOCK);
    show(SIGTRAP);
    signal(SIGTRAP, SIG_IGN);
    step_c(1);
    raise(SIGTRAP);
    show(SIGTRAP);
}

static void deadly_trap(void) { own_trap(); }

static int wait_for(int fd, int milliseconds)
{
    int waits = epoll_create1(0);
    struct epoll_event event = { EPOLLIN };
    epoll_ctl(waits, EPOLL_CTL_ADD, fd, &event);
    int count = epoll_wait(waits, &event, 1, milliseconds);
    return count < 0 ? -errno : count;
}

static void alarms(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 5000 }, { 0, 5000 } }, NULL);
    printf("%d\n", wait_for(-1, 50));
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

static void ignored(void) { signal(SIGALRM, SIG_IGN); alarms(); }
static void caught(void) { signal(SIGALRM, on_signal); alarms(); }
static void polls(void) { printf("%d\n", getpid()); printf("%d\n", wait_for(0, -1)); }

/* The child pauses while the parent's write is half done. */
static void writes_long(void)
{
    static char bytes[1 << 20];
    int ends[2];
    pipe2(ends, 0);
    pid_t pid = fork();
    if (!pid) {
        close(ends[1]);
        read(ends[0], bytes, 1);
        pause_here();
        while (read(ends[0], bytes, sizeof(bytes)) > 0)
            continue;
        _exit(0);
    }
    printf("%zd\n", write(ends[1], bytes, sizeof(bytes)));
    close(ends[1]);
    status_of(pid);
    show(SIGCHLD);
}

static void reads_long(void)
{
    static char line[1 << 16];
    printf("%d\n", getpid());
    read(0, line, sizeof(line));
    show(SIGCHLD);
}

/* The parent is sent a signal that it ignores, while each of its calls is half done. */
static void transfers(void)
{
    static char bytes[1 << 20];
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    pid_t parent = getpid(), pid = fork();
    for (int i = 0; !pid && i < 64; i++) {
        kill(parent, SIGCHLD);
        if (i < 32)
            recv(ends[1], bytes, sizeof(bytes) / 32, MSG_WAITALL);
        else
            write(ends[1], bytes, 10), usleep(500);
    }
    if (!pid)
        _exit(0);
    close(ends[1]);
    ssize_t sent = write(ends[0], bytes, sizeof(bytes));
    printf("%zd\n", sent == sizeof(bytes) ? recv(ends[0], bytes, 320, MSG_WAITALL) : sent);
    show(SIGCHLD);
    close(ends[0]);
    status_of(pid);
}

static volatile int is_over;

static void *churn(void *unused)
{
    while (!is_over) {
        pid_t pid = fork();
        if (!pid)
            _exit(!step_child(1));
        if (status_of(pid))
            abort();
    }
    return NULL;
}

static void *spin(void *unused)
{
    while (!is_over)
        sched_yield();
    return (void *)(long)step_c(1);
}

static void busy(void)
{
    pthread_t all[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&all[i], NULL, i ? spin : churn, NULL);
    pause_here();
    is_over = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(all[i], NULL);
}

static unsigned sum_of(const volatile unsigned char *bytes, size_t size)
{
    unsigned sum = 0;
    while (size--)
        sum = sum * 31 + *bytes++;
    return sum;
}

static void data(void) { printf("%u\n", sum_of(table, 4)); }

static void reads(void)
{
    signal(SIGSEGV, on_signal);
    mask_all(SIG_BLOCK);
    printf("%u %u\n", sum_of((void *)step_b, 8), sum_of((void *)split, 19));
    show(SIGSEGV);
}

static void reads_much(void)
{
    for (int i = 0; i < 6; i++)
        printf("%u\n", sum_of((void *)step_a, 1000));
}

static void sends(void)
{
    int ends[2];
    unsigned char bytes[8] = { 0 };
    pipe2(ends, 0);
    printf("%zd\n", write(ends[1], (void *)step_b, 8));
    close(ends[1]);
    printf("%zd\n", read(ends[0], bytes, 8));
    printf("%u\n", sum_of(bytes, 8));
}

static void patches(void)
{
    mprotect((void *)((size_t)step_b & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    printf("%u\n", sum_of((void *)step_b, 4));
    memcpy((void *)step_b, "\x31\xc0\xc3", 3);
}

static void traced(void)
{
    pid_t pid = fork();
    if (!pid)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) ? 1 : step_child(1));
    printf("%d\n", status_of(pid));
}

static void attaches(void)
{
    int ends[2];
    pipe2(ends, 0);
    pid_t pid = fork();
    if (!pid)
        _exit(read(ends[0], &pid, 1) + step_child(1));
    printf("%ld\n", ptrace(PTRACE_SEIZE, pid, 0, 0));
    write(ends[1], "", 1);
    printf("%d\n", status_of(pid));
}

static void hides(void) { prctl(PR_SET_DUMPABLE, 0); }

static void filter(int call, int other_call, unsigned verdict)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other_call, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, verdict),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, rules }))
        abort();
}

static void no_keys(void) { filter(SYS_pkey_alloc, SYS_pkey_mprotect, SECCOMP_RET_KILL_PROCESS); }
static void no_ptrace(void) { filter(SYS_ptrace, SYS_ptrace, SECCOMP_RET_ERRNO | EPERM); }

#define SCENE(name) if (strcmp(*argv, #name) == 0) name(); else

/* What follows `--` is run in its place. */
int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (self = *argv++; *argv; argv++)
        SCENE(a) SCENE(b) SCENE(hot) SCENE(cold) SCENE(stop) SCENE(fail) SCENE(crash)
        SCENE(pause_here) SCENE(suspend) SCENE(reexec) SCENE(threads) SCENE(thread_exec)
        SCENE(first_ends) SCENE(forks) SCENE(vforks) SCENE(spawns) SCENE(plugins)
        SCENE(traps) SCENE(deadly_trap) SCENE(ignored) SCENE(caught) SCENE(polls)
        SCENE(busy) SCENE(data) SCENE(reads) SCENE(reads_much) SCENE(sends) SCENE(patches)
        SCENE(transfers) SCENE(reads_long) SCENE(writes_long)
        SCENE(traced) SCENE(attaches) SCENE(hides) SCENE(no_keys) SCENE(no_ptrace)
        return execv(argv[1], argv + 1);
}
"""
