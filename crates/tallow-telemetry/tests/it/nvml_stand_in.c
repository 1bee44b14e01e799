/* NVML and the CUDA driver, as far as they are called. GPU 0 answers everything, GPU 1 is in MIG
   mode and has no fan, and GPU 2 is lost once the file LOST exists. CUDA sees GPU 1, then GPU 0. */
#include <stdio.h>
#include <unistd.h>

typedef unsigned long long bytes;
typedef unsigned uint;
enum { OK, NOT_SUPPORTED = 3 };
#ifndef GPU_IS_LOST
#define GPU_IS_LOST 15
#endif

#define GPU ((int)(long)card - 1)
#define ANSWER(statement) { if (GPU == 2 && access(LOST, F_OK) == 0) return GPU_IS_LOST; statement; return OK; }
#define NOT_UNDER_MIG(statement) ANSWER(if (GPU == 1) return NOT_SUPPORTED; statement)

int nvmlInit_v2(void) { return INIT_STATUS; }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(uint *count) { *count = 3; return OK; }
int nvmlSystemGetDriverVersion(char *text, uint size) { snprintf(text, size, "580.65"); return OK; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = 12080; return OK; }
int nvmlDeviceGetHandleByIndex_v2(uint index, void **card) { *card = (void *)(long)(index + 1); return OK; }
int nvmlDeviceGetName(void *card, char *text, uint size) ANSWER(snprintf(text, size, "Card %d", GPU))
int nvmlDeviceGetUUID(void *card, char *text, uint size) ANSWER(snprintf(text, size, "GPU-%d", GPU))

struct pci { char legacy[16]; uint numbers[5]; char bus_id[32]; };
int nvmlDeviceGetPciInfo_v3(void *card, struct pci *info) ANSWER(snprintf(info->bus_id, 32, "00000000:%dB:00.0", GPU))

int nvmlDeviceGetMemoryInfo(void *card, bytes *total_free_used) ANSWER(total_free_used[0] = 8000000; total_free_used[2] = 3000000)
#ifndef OLD_DRIVER
struct memory { uint version; bytes total, reserved, free, used; };
int nvmlDeviceGetMemoryInfo_v2(void *card, struct memory *of) ANSWER(of->total = 8000000; of->reserved = 1000000; of->used = 2000000 * (GPU + 1))
#endif

int nvmlDeviceGetUtilizationRates(void *card, uint *gpu_and_memory) NOT_UNDER_MIG(gpu_and_memory[0] = 87; gpu_and_memory[1] = 9)
int nvmlDeviceGetEncoderUtilization(void *card, uint *percent, uint *period) NOT_UNDER_MIG(*percent = 1; *period = 9)
int nvmlDeviceGetDecoderUtilization(void *card, uint *percent, uint *period) NOT_UNDER_MIG(*percent = 2; *period = 9)
int nvmlDeviceGetFanSpeed_v2(void *card, uint fan, uint *percent) NOT_UNDER_MIG(*percent = 30 + fan)
int nvmlDeviceGetPcieThroughput(void *card, int is_rx, uint *kilobytes) NOT_UNDER_MIG(*kilobytes = is_rx ? 20 : 10)
int nvmlDeviceGetTemperature(void *card, int sensor, uint *celsius) ANSWER(*celsius = 61 + sensor)
int nvmlDeviceGetClockInfo(void *card, int clock, uint *mhz) ANSWER(*mhz = 1000 + clock)
int nvmlDeviceGetPowerUsage(void *card, uint *milliwatts) ANSWER(*milliwatts = 123456)
int nvmlDeviceGetEnforcedPowerLimit(void *card, uint *milliwatts) ANSWER(*milliwatts = 700000)

int cuInit(uint flags) { return flags; }
int cuDeviceGet(int *device, int ordinal) { *device = 1 - ordinal; return ordinal < 2 ? 0 : 101; }
int cuDeviceGetPCIBusId(char *text, int size, int device) { snprintf(text, size, "0000:%dB:00.0", device); return 0; }
