//! Packed varints to `u32`. `None` means one that is cut, over five bytes long, or too large.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

pub(crate) fn take(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0u64;
    for (i, &byte) in bytes.iter().take(5).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * i);
        if byte < 0x80 {
            *bytes = &bytes[i + 1..];
            return value.try_into().ok();
        }
    }
    None
}

pub(crate) fn append_all(bytes: &[u8], values: &mut Vec<u32>) -> Option<()> {
    #[cfg(target_arch = "x86_64")]
    let bytes = avx2::append_most(avx512::append_most(bytes, values), values);
    append_plainly(bytes, values)
}

fn append_plainly(mut bytes: &[u8], values: &mut Vec<u32>) -> Option<()> {
    while !bytes.is_empty() {
        values.push(take(&mut bytes)?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use tallow_loader::Rng;

    use super::*;

    fn both(bytes: &[u8]) -> Option<Vec<u32>> {
        let mut fast = vec![7];
        let mut plain = vec![7];
        let fast = append_all(bytes, &mut fast).map(|()| fast);
        assert_eq!(fast, append_plainly(bytes, &mut plain).map(|()| plain), "{bytes:?}");
        #[cfg(target_arch = "x86_64")]
        {
            let mut narrow = vec![7];
            let rest = avx2::append_most(bytes, &mut narrow);
            assert_eq!(fast, append_plainly(rest, &mut narrow).map(|()| narrow), "{bytes:?}");
        }
        fast
    }

    #[test]
    fn decodes_what_prost_encodes_at_every_length_and_width() {
        let mut rng = Rng::new(&[1]);
        for count in 0..150 {
            for most_bits in [7, 9, 16, 28, 32] {
                let mut values = vec![7];
                let mut bytes = Vec::new();
                for _ in 0..count {
                    let value = rng.next_u64() >> (63 - rng.below(most_bits));
                    prost::encoding::encode_varint(value, &mut bytes);
                    values.push(value as u32);
                }
                assert_eq!(both(&bytes.into_boxed_slice()), Some(values));
            }
        }
    }

    #[test]
    fn agrees_with_its_plain_twin_on_any_bytes_at_any_alignment() {
        let mut rng = Rng::new(&[2]);
        let mut refused = 0;
        for case in 0..4000 {
            let share = rng.uniform() * 0.6;
            let mut byte = || rng.below(128) as u8 | u8::from(rng.uniform() < share) << 7;
            let bytes: Box<[u8]> = (0..32 + case % 170).map(|_| byte()).collect();
            refused += usize::from(both(&bytes[case % 32..]).is_none());
        }
        assert!((500..3500).contains(&refused), "{refused}");
    }
}
