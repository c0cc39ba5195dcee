// Fake libcupti, which reports the dispatches of the fake device. The real header declares its functions and records.
#pragma once

#include <cupti_activity.h>

#include "device.hpp"

namespace cupti {
inline CUpti_BuffersCallbackRequestFunc request_buffer;
inline CUpti_BuffersCallbackCompleteFunc complete_buffer;
inline std::vector<CUpti_ActivityKernel9> records;
} // namespace cupti

extern "C" {
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    return cupti::request_buffer = request, cupti::complete_buffer = complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (const int code = take_injected_error(__func__)) return CUptiResult(code);
    if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) return CUPTI_ERROR_INVALID_KIND;
    report_dispatch = [kind](uint64_t start_ns, uint64_t end_ns) {
        CUpti_ActivityKernel9 record;
        std::memset(&record, 0x55, sizeof record);
        record.kind = kind, record.start = start_ns, record.end = end_ns;
        cupti::records.push_back(record);
    };
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
    for (const auto &record : std::exchange(cupti::records, {})) {
        uint8_t *buffer;
        size_t size, max_record_count;
        cupti::request_buffer(&buffer, &size, &max_record_count);
        if (size < sizeof record || reinterpret_cast<uintptr_t>(buffer) % 8 != 0) std::abort();
        std::memcpy(buffer, &record, sizeof record);
        cupti::complete_buffer(nullptr, 0, buffer, size, sizeof record);
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record) {
    uint8_t *next = *record ? reinterpret_cast<uint8_t *>(*record) + sizeof(CUpti_ActivityKernel9) : buffer;
    if (next >= buffer + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    return *record = reinterpret_cast<CUpti_Activity *>(next), CUPTI_SUCCESS;
}
}
