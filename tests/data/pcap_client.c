/* Calls libpcap in the ways that sensors do, checks what they rely on, and saves the packets that it is given.
 *
 * usage: pcap_client suricata|snort|zeek|misuse INTERFACE OUTPUT FILTER PACKETS
 *
 * It prints "idle" once it has seen the interface empty, and stops after PACKETS. Built with -DLOADER, it is a
 * program that loads the client, and with it libpcap, as a plug-in: pcap_loader PLUGIN ARGUMENTS...
 */
#include <dlfcn.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: failed: %s\n", __LINE__, #condition), exit(1)))

#ifdef LOADER

int main(int argc, char **argv) {
    void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin);
    return ((int (*)(int, char **))dlsym(plugin, "main"))(argc - 1, argv + 1);
}

#else

static char error[PCAP_ERRBUF_SIZE];
static pcap_t *handle;
static pcap_dumper_t *output;
static long wanted, seen, breaks_asked;

static void say_idle(void) {
    puts("idle");
    fflush(stdout);
}

static void save(const struct pcap_pkthdr *header, const u_char *data) {
    static struct pcap_stat last;
    struct pcap_stat now;
    CHECK(pcap_stats(handle, &now) == 0 && now.ps_recv > last.ps_recv && now.ps_drop >= last.ps_drop);
    last = now;
    pcap_dump((u_char *)output, header, data);
    seen++;
}

static void on_packet(u_char *user, const struct pcap_pkthdr *header, const u_char *data) {
    CHECK(user == (u_char *)&seen);
    save(header, data);
    if (seen % 100 == 0 && seen < wanted) {
        breaks_asked++;
        pcap_breakloop(handle);
    }
}

static void *break_later(void *unused) {
    usleep(20000);
    pcap_breakloop(handle);
    return unused;
}

static void as_suricata(void) {
    CHECK(pcap_snapshot(handle) >= 65535);
    CHECK(pcap_dispatch(handle, 64, on_packet, (u_char *)&seen) == 0);
    say_idle();
    long breaks = 0;
    while (seen < wanted) {
        long before = seen;
        int result = pcap_dispatch(handle, 64, on_packet, (u_char *)&seen);
        CHECK(result == PCAP_ERROR_BREAK || (result == seen - before && result <= 64));
        breaks += result == PCAP_ERROR_BREAK;
    }
    CHECK(breaks == breaks_asked);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, break_later, NULL) == 0);
    CHECK(pcap_loop(handle, -1, on_packet, (u_char *)&seen) == PCAP_ERROR_BREAK);
    pthread_join(thread, NULL);
}

static void as_snort(void) {
    struct pcap_pkthdr *header;
    const u_char *data;
    bpf_u_int32 network, mask;
    CHECK(pcap_lookupnet("ring:any-name", &network, &mask, error) == 0);
    CHECK(pcap_next_ex(handle, &header, &data) == 0);
    say_idle();
    while (seen < wanted) {
        /* A batch waits for its first packet only. */
        for (int index = 0; index < 64; index++) {
            CHECK(pcap_setnonblock(handle, index > 0, error) == 0 && pcap_getnonblock(handle, error) == (index > 0));
            int result = pcap_next_ex(handle, &header, &data);
            CHECK(result >= 0);
            if (result == 0)
                break;
            save(header, data);
        }
    }
    CHECK(pcap_setnonblock(handle, 0, error) == 0 && pcap_next_ex(handle, &header, &data) == 0);
}

static void as_zeek(void) {
    static u_char copy[1 << 18];
    struct pollfd ready = {pcap_get_selectable_fd(handle), POLLIN, 0};
    CHECK(pcap_setnonblock(handle, 1, error) == 0 && ready.fd >= 0);
    for (int was_idle = 0; seen < wanted;) {
        struct pcap_pkthdr *header;
        const u_char *data;
        CHECK(poll(&ready, 1, 50000) == 1);
        int result = pcap_next_ex(handle, &header, &data);
        CHECK(result >= 0);
        if (result == 0) {
            if (!was_idle++)
                say_idle();
            continue;
        }
        save(header, data);
        /* The writer gets time to fill the ring around the packet on loan. */
        if (seen % 1000 == 1) {
            memcpy(copy, data, header->caplen);
            usleep(10000);
            CHECK(memcmp(copy, data, header->caplen) == 0);
        }
        memset(header, 0xff, sizeof *header);
    }
    CHECK(pcap_get_selectable_fd(handle) == ready.fd);
}

/* Mistakes, and calls that the stand-in leaves to libpcap, must end in an error and not in a crash. */
static void misuse(const char *interface) {
    struct pcap_pkthdr *header;
    const u_char *data;
    int *links;
    CHECK(pcap_set_snaplen(handle, 100) == PCAP_ERROR_ACTIVATED && pcap_activate(handle) == PCAP_ERROR_ACTIVATED);
    CHECK(pcap_inject(handle, error, 60) == PCAP_ERROR && *pcap_geterr(handle));
    CHECK(pcap_list_datalinks(handle, &links) == 1 && links[0] == DLT_EN10MB && pcap_file(handle) == NULL);
    struct bpf_insn wild = BPF_JUMP(BPF_JMP | BPF_JA, 1000, 0, 0);
    CHECK(pcap_setfilter(handle, &(struct bpf_program){1, &wild}) == PCAP_ERROR);
    pcap_t *inactive = pcap_create(interface, error);
    CHECK(pcap_next_ex(inactive, &header, &data) == PCAP_ERROR_NOT_ACTIVATED);
    pcap_close(inactive);
    CHECK(pcap_open_live("ring:../x", 0, 0, 0, error) == NULL && strstr(error, "name"));
    for (int round = 0; round < 300; round++) {
        pcap_t *another = pcap_create("ring:another", error);
        CHECK(another);
        pcap_close(another);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 6);
    const char *client = argv[1];
    wanted = atol(argv[5]);
    CHECK((handle = pcap_create(argv[2], error)));
    if (strcmp(client, "suricata") != 0)
        CHECK(pcap_set_snaplen(handle, 100000) == 0 && pcap_set_immediate_mode(handle, 1) == 0);
    CHECK(pcap_set_promisc(handle, 1) == 0 && pcap_set_buffer_size(handle, 1 << 20) == 0);
    CHECK(pcap_set_timeout(handle, 20) == 0 && pcap_activate(handle) == 0 && pcap_datalink(handle) == DLT_EN10MB);

    struct bpf_program filter;
    CHECK(pcap_compile(handle, &filter, argv[4], 1, PCAP_NETMASK_UNKNOWN) == 0 && pcap_setfilter(handle, &filter) == 0);
    memset(filter.bf_insns, 0, filter.bf_len * sizeof *filter.bf_insns);
    pcap_freecode(&filter);
    CHECK((output = pcap_dump_open(handle, argv[3])));

    if (strcmp(client, "suricata") == 0)
        as_suricata();
    else if (strcmp(client, "snort") == 0)
        as_snort();
    else if (strcmp(client, "zeek") == 0)
        as_zeek();
    else
        misuse(argv[2]);
    pcap_dump_close(output);
    pcap_close(handle);
    return 0;
}

#endif
