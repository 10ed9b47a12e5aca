//! SPNEGO through the system's GSSAPI library, which is loaded only when it is needed.
//!
//! Every `unsafe` block calls a function with the signature that RFC 2744 gives it, and with
//! pointers to values that outlive the call.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;

const LIBRARIES: [&str; 2] = ["libgssapi_krb5.so.2", "libgssapi.so.3"];
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const HOST_BASED_SERVICE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";
const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const GENERAL_CODE: c_int = 1;
const MECHANISM_CODE: c_int = 2;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

type Handle = *mut c_void;
type Minor = *mut u32;
type Unused = *const c_void;

pub struct Kerberos {
    import_name: unsafe extern "C" fn(Minor, *const Buffer, *const Oid, *mut Handle) -> u32,
    #[allow(clippy::type_complexity)]
    init: unsafe extern "C" fn(
        Minor,
        Unused,
        *mut Handle,
        Handle,
        *const Oid,
        u32,
        u32,
        Unused,
        Unused,
        Unused,
        *mut Buffer,
        Unused,
        Unused,
    ) -> u32,
    #[allow(clippy::type_complexity)]
    accept: unsafe extern "C" fn(
        Minor,
        *mut Handle,
        Unused,
        *const Buffer,
        Unused,
        *mut Handle,
        Unused,
        *mut Buffer,
        Unused,
        Unused,
        Unused,
    ) -> u32,
    local_name: unsafe extern "C" fn(Minor, Handle, Unused, *mut Buffer) -> u32,
    display_status: unsafe extern "C" fn(Minor, u32, c_int, Unused, *mut u32, *mut Buffer) -> u32,
    release_buffer: unsafe extern "C" fn(Minor, *mut Buffer) -> u32,
    release_name: unsafe extern "C" fn(Minor, *mut Handle) -> u32,
    delete_context: unsafe extern "C" fn(Minor, *mut Handle, Unused) -> u32,
    register_keytab: unsafe extern "C" fn(*const c_char) -> u32,
}

impl Buffer {
    const EMPTY: Self = Self { length: 0, value: null() };

    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, elements: bytes.as_ptr() }
    }
}

impl Kerberos {
    pub fn load() -> Result<Self, String> {
        let library = LIBRARIES.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
        let library =
            library.ok_or("this machine has no Kerberos library (libgssapi_krb5.so.2)")?;
        // It is never unloaded, so its functions stay valid.
        let library: &'static Library = Box::leak(Box::new(library));
        macro_rules! function {
            ($name:literal) => {
                *unsafe { library.get($name) }
                    .map_err(|_| format!("the Kerberos library lacks {}", $name))?
            };
        }
        Ok(Self {
            import_name: function!("gss_import_name"),
            init: function!("gss_init_sec_context"),
            accept: function!("gss_accept_sec_context"),
            local_name: function!("gss_localname"),
            display_status: function!("gss_display_status"),
            release_buffer: function!("gss_release_buffer"),
            release_name: function!("gss_release_name"),
            delete_context: function!("gss_delete_sec_context"),
            register_keytab: function!("krb5_gss_register_acceptor_identity"),
        })
    }

    /// For the whole process.
    pub fn use_keytab(&self, keytab: &Path) -> Result<(), String> {
        let path =
            CString::new(keytab.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        match unsafe { (self.register_keytab)(path.as_ptr()) } {
            COMPLETE => Ok(()),
            major => Err(self.explain(major, 0)),
        }
    }

    /// A token from the user's ticket, good for one request to `host`. TLS vouches for the host.
    pub fn token_for(&self, host: &str) -> Result<Vec<u8>, String> {
        let (service, mut minor) = (format!("HTTP@{host}"), 0);
        let (mut name, mut context, mut token) = (null_mut(), null_mut(), Buffer::EMPTY);
        let major = unsafe {
            let (text, kind) = (Buffer::of(service.as_bytes()), Oid::of(HOST_BASED_SERVICE));
            match (self.import_name)(&mut minor, &text, &kind, &mut name) {
                COMPLETE => (self.init)(
                    &mut minor,
                    null(),
                    &mut context,
                    name,
                    &Oid::of(SPNEGO),
                    0,
                    0,
                    null(),
                    null(),
                    null(),
                    &mut token,
                    null(),
                    null(),
                ),
                failure => failure,
            }
        };
        let token = self.take(token);
        let outcome = if matches!(major, COMPLETE | CONTINUE_NEEDED) {
            Ok(token)
        } else {
            Err(self.explain(major, minor))
        };
        self.release(name, context);
        outcome
    }

    /// The user who made a token, named by the `auth_to_local` rules of krb5.conf, and the reply
    /// that proves the portal to them.
    pub fn user_of(&self, token: &[u8]) -> Result<(String, Vec<u8>), String> {
        let (mut minor, mut name, mut context) = (0, null_mut(), null_mut());
        let (mut answer, mut user) = (Buffer::EMPTY, Buffer::EMPTY);
        let major = unsafe {
            (self.accept)(
                &mut minor,
                &mut context,
                null(),
                &Buffer::of(token),
                null(),
                &mut name,
                null(),
                &mut answer,
                null(),
                null(),
                null(),
            )
        };
        let reply = self.take(answer);
        let outcome = match major {
            COMPLETE
                if unsafe { (self.local_name)(&mut minor, name, null(), &mut user) }
                    == COMPLETE =>
            {
                String::from_utf8(self.take(user)).map_err(|error| error.to_string())
            }
            COMPLETE => Err("your principal stands for no user in the portal's krb5.conf".into()),
            CONTINUE_NEEDED => Err("it is not a Kerberos ticket".into()),
            _ => Err(self.explain(major, minor)),
        };
        self.release(name, context);
        Ok((outcome?, reply))
    }

    /// Copies a buffer that the library made, and frees it.
    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    fn release(&self, mut name: Handle, mut context: Handle) {
        if !name.is_null() {
            unsafe { (self.release_name)(&mut 0, &mut name) };
        }
        if !context.is_null() {
            unsafe { (self.delete_context)(&mut 0, &mut context, null()) };
        }
    }

    fn explain(&self, major: u32, minor: u32) -> String {
        let words = |code, kind| {
            let mut text = Buffer::EMPTY;
            unsafe { (self.display_status)(&mut 0, code, kind, null(), &mut 0, &mut text) };
            String::from_utf8_lossy(&self.take(text)).trim_end_matches('\0').to_owned()
        };
        let detail = Some(words(minor, MECHANISM_CODE))
            .filter(|it| minor != 0 && !["", "Success"].contains(&&**it));
        detail.unwrap_or_else(|| words(major, GENERAL_CODE))
    }
}
